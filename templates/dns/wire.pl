# Sockets to a DNS server, for the script that follows. It needs only what perl-base has.
# The first arguments are ADDRESS, SECONDS, and an IPv4 address to send from, which may be empty.
# Messages are given and printed in hexadecimal.
use strict;
use Socket qw(:DEFAULT inet_pton inet_ntop pack_sockaddr_in6);

my ($address, $seconds, $source) = splice @ARGV, 0, 3;
# perl-base has no fine clock, but select tells how long it waited. This is the sum.
my $now = 0;
# Sockets to read while waiting, each with the function that does it. The first that is ready goes first.
my @taps;
$SIG{ALRM} = sub { die "timed out\n" };
$SIG{PIPE} = 'IGNORE';

sub dial {
    my ($type, $data) = @_;
    my ($family, $peer) = $address =~ /:/
        ? (AF_INET6, pack_sockaddr_in6(53, inet_pton(AF_INET6, $address)))
        : (AF_INET, pack_sockaddr_in(53, inet_aton($address)));
    my $socket;
    alarm $seconds + 1;
    my $sent = socket($socket, $family, $type, 0)
        && (!$source || bind($socket, pack_sockaddr_in(0, inet_aton($source))))
        && connect($socket, $peer)
        && syswrite($socket, $data);
    alarm 0;
    $sent or die "\l$!\n";
    return $socket;
}

# Those of the sockets that have something to read. None, once `$now` has reached the deadline.
sub await {
    my ($deadline, @sockets) = @_;
    while (1) {
        my ($wanted, $limit) = ('', $deadline > $now ? $deadline - $now : 0);
        vec($wanted, fileno $_, 1) = 1 for @sockets, map $_->[0], @taps;
        my ($count, $left) = select $wanted, undef, undef, $limit;
        $now += $limit - $left;
        my ($tap) = grep vec($wanted, fileno $_->[0], 1), @taps;
        return $count > 0 ? grep(vec($wanted, fileno $_, 1), @sockets) : () if !$tap;
        $tap->[1]->($tap->[0]);
        return if $now >= $deadline;
    }
}

sub receive {
    my ($socket, $size, $deadline) = @_;
    await($deadline, $socket) or die "timed out\n";
    sysread($socket, my $data, $size) // die "\l$!\n";
    return $data;
}

sub exactly {
    my ($socket, $size, $deadline) = @_;
    my $data = '';
    while (length $data < $size) {
        my $more = receive($socket, $size - length $data, $deadline);
        length $more or die "the connection was closed\n";
        $data .= $more;
    }
    return $data;
}

sub from_stream {
    my ($socket, $deadline) = @_;
    return exactly($socket, unpack('n', exactly($socket, 2, $deadline)), $deadline);
}

sub is_truncated { vec($_[0], 2, 8) & 2 }
