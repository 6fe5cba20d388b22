# Prints the DNS messages that the taps hear, until its input ends. Of a flood it prints a sample.
#   listening
#   query NUMBER TIME out|in udp|tcp PEER MESSAGE
#   reply NUMBER TIME MESSAGE                        only to a query that was printed
#   count RECEIVED SKIPPED                           of queries, for each busy second and the one after

# How many queries are printed at once and in each further second: for one peer, and in all.
my ($PEER_BURST, $PEER_RATE, $BURST, $RATE) = (100, 20, 400, 100);
# Seconds for which a reply, or the rest of a TCP message, is awaited.
my $PATIENCE = 30;
# Packets are read in batches, which costs far less than waking for each. These bound the CPU that it takes.
my ($PAUSE, $BATCH) = (0.015, 300);
my ($SO_ATTACH_FILTER, $SIOCGSTAMP, $MSG_DONTWAIT) = (26, 0x8906, 0x40);

my ($socket, $number, $received, $skipped, $was_busy, $spent, $second) = (undef, 0, 0, 0, 0, 0, time);
my (%spent, %awaited, %streams, @replies);
# A check that looks for a process by a word must not find it in this script.
$0 = 'dnsb-tap';
$| = 1;

# Classic BPF, so that the kernel copies only what is from or to port 53.
sub filter {
    my ($tap, $family) = @_;
    # X becomes the length of the IP header, which a raw IPv6 socket leaves out.
    my @header = $family == AF_INET6 ? [0x01, 0, 0, 0]
        : ([0x01, 0, 0, 40], [0x30, 0, 0, 0], [0x35, 1, 0, 0x60], [0xb1, 0, 0, 0]);
    my @ports = ([0x48, 0, 0, 0], [0x15, 2, 0, 53], [0x48, 0, 0, 2], [0x15, 0, 1, 53]);
    my $code = join '', map { pack 'S C C L', @$_ } @header, @ports, [0x06, 0, 0, 70000], [0x06, 0, 0, 0];
    setsockopt $tap, SOL_SOCKET, $SO_ATTACH_FILTER, pack 'S x![P] P', length($code) / 8, $code;
}

# When the kernel took the packet that was read last.
sub stamp {
    ioctl $socket, $SIOCGSTAMP, my $time = "\0" x 16;
    return sprintf '%d.%06d', unpack 'l!2', $time;
}

sub heard {
    my ($way, $protocol, $peer, $data) = @_;
    return if length $data < 20 || ($protocol != 6 && $protocol != 17);
    my ($from, $to, $position, $offset) = unpack 'n n N x4 C', $data;
    return message($way, 'udp', $peer, $from, $to, substr $data, 8) if $protocol == 17;
    length(my $new = substr $data, ($offset >> 4) * 4) or return;
    my $stream = $streams{"$way $from $to $peer"} //= [$position, ''];
    my $ahead = ($position - $stream->[0]) % 2**32;
    return if $ahead >= 2**31;
    # After a gap, the best guess is that a message starts here.
    @$stream = ($position + length $new, ($ahead ? '' : $stream->[1]) . $new, $second);
    while (length $stream->[1] >= 2 + (my $size = vec $stream->[1], 0, 16)) {
        message($way, 'tcp', $peer, $from, $to, substr substr($stream->[1], 0, 2 + $size, ''), 2);
    }
}

# The health checks of dnsb's servers, which would come every few seconds.
sub is_probe {
    my ($peer, $message) = @_;
    my ($name, $type, $class) = substr($message, 12) =~ /^(.*?)\0(..)(..)/s or return;
    return 1 if $class eq "\0\3" && $name eq "\7version\4bind" && $peer eq inet_aton($address);
    return $peer eq INADDR_LOOPBACK && ($type eq "\0\6" || $class eq "\0\3" || $name eq "\11localhost");
}

sub message {
    my ($way, $transport, $peer, $from, $to, $message) = @_;
    return if length $message < 12;
    my $id = vec $message, 0, 16;
    if (vec($message, 2, 8) & 0x80) {
        push @replies, ["$transport $to $id $peer", stamp(), $message] if $from == 53;
        return;
    }
    return if $to != 53 || ($way eq 'in' && is_probe($peer, $message));
    $received++ if $way eq 'in';
    return $skipped++ if $spent >= $BURST || $spent{"$way $peer"} >= $PEER_BURST;
    $_++ for $spent, $spent{"$way $peer"}, $number;
    $awaited{"$transport $from $id $peer"} = [$number, $second];
    print join(' ', 'query', $number, stamp(), $way, $transport, address_of($peer), unpack 'H*', $message), "\n";
}

sub read_taps {
    for my $tap (@taps) {
        $socket = $tap->[0];
        for (1 .. $BATCH) { $tap->[1]->($socket, $MSG_DONTWAIT) or last }
    }
}

sub next_second {
    print "count $received $skipped\n" if $received || $skipped || $was_busy;
    ($was_busy, $received, $skipped, $second) = ($received || $skipped, 0, 0, time);
    $spent = $spent > $RATE ? $spent - $RATE : 0;
    ($spent{$_} -= $PEER_RATE) > 0 or delete $spent{$_} for keys %spent;
    for my $table (\%awaited, \%streams) {
        delete @$table{ grep { $table->{$_}[-1] < $second - $PATIENCE } keys %$table };
    }
}

for (@taps) {
    filter(($socket = $_->[0]), $_->[2]);
    # The first request turns a socket's stamps on.
    stamp();
}
# Output that comes before the other side reads can be lost.
sysread STDIN, my $go, 1 or exit;
print "listening\n";
while (1) {
    my $ready = '';
    vec($ready, fileno $_, 1) = 1 for \*STDIN, map $_->[0], @taps;
    select $ready, undef, undef, @replies ? 0 : $received || $skipped || $was_busy ? 0.2 : 1;
    exit if vec($ready, 0, 1) && !sysread STDIN, $go, 1;
    next_second() if time != $second;
    read_taps();
    # A query is on another socket than its reply, and may have come just after that one was read.
    my @due = splice @replies;
    read_taps();
    for (@due) {
        my ($key, $time, $message) = @$_;
        my $query = delete $awaited{$key} or next;
        print "reply $query->[0] $time ", unpack('H*', $message), "\n";
    }
    select undef, undef, undef, $PAUSE;
}
