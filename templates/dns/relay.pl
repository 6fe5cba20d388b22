# Arguments: ADDRESS udp|tcp|transfer SECONDS QUERY. Sends the query, and prints each message of the reply,
# then the milliseconds that it took. Messages are in hexadecimal. It needs only what perl-base has.
use strict;
use Socket;

my ($address, $how, $seconds, $hex) = @ARGV;
my $query = pack 'H*', $hex;
my ($socket, $waited);

sub fail { print STDERR "$address, port 53: \l$_[0]\n"; exit 1 }
$SIG{ALRM} = sub { fail 'timed out' };
$SIG{PIPE} = 'IGNORE';

sub ask {
    my ($type, $data) = @_;
    alarm $seconds + 1;
    socket($socket, PF_INET, $type, 0) && connect($socket, sockaddr_in(53, inet_aton($address)))
        && syswrite($socket, $data) or fail $!;
    alarm 0;
}

# perl-base has no fine clock, but select tells how long it waited.
sub receive {
    vec(my $wanted = '', fileno $socket, 1) = 1;
    my ($ready, $left) = select $wanted, undef, undef, $seconds > $waited ? $seconds - $waited : 0;
    $waited = $seconds - $left;
    $ready > 0 or fail 'timed out';
    sysread($socket, my $data, $_[0]) // fail $!;
    return $data;
}

sub exactly {
    my $data = '';
    while (length $data < $_[0]) {
        my $more = receive($_[0] - length $data);
        length $more or fail 'the connection was closed';
        $data .= $more;
    }
    return $data;
}

# A zone transfer ends with its second SOA record.
sub count_soa {
    my ($message) = @_;
    my ($questions, $answers) = unpack 'x4 n2', $message;
    my ($at, $count) = (12, 0);
    for my $number (1 .. $questions + $answers) {
        $at += 1 + vec($message, $at, 8) while vec($message, $at, 8) && vec($message, $at, 8) < 192;
        $at += vec($message, $at, 8) ? 2 : 1;
        my ($type, $size) = unpack 'n x6 n', substr($message, $at, 10) . "\0" x 10;
        $at += $number > $questions ? 10 + $size : 4;
        $count++ if $number > $questions && $type == 6;
    }
    return $count;
}

my @messages;
if ($how eq 'udp') {
    ask SOCK_DGRAM, $query;
    @messages = receive(65535) until substr($messages[0], 0, 2) eq substr($query, 0, 2);
    my $truncated = vec($messages[0], 2, 8) & 2;
    @messages = () if $truncated;
}
if (!@messages) {
    ask SOCK_STREAM, pack('n/a*', $query);
    my $soas = 0;
    do {
        push @messages, exactly(unpack 'n', exactly(2));
        $soas += count_soa($messages[-1]);
    } while $how eq 'transfer' && $soas == 1 && !(vec($messages[-1], 3, 8) & 15);
}
print map(unpack('H*', $_) . "\n", @messages), int($waited * 1000), "\n";
