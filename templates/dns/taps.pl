# Prints the packets of this network stack while the script that follows waits:
#   packet MILLISECONDS out|in PROTOCOL PEER DATA     UDP or TCP, from its own header on
#   packet MILLISECONDS seek|found 0 PEER             the search for a neighbour's hardware address
sub tell_of {
    my ($what, $protocol, $peer, $data) = @_;
    my $family = length $peer == 4 ? AF_INET : AF_INET6;
    printf "packet %.1f %s %d %s %s\n", $now * 1000, $what, $protocol, inet_ntop($family, $peer), unpack 'H*', $data;
}

sub tap {
    my ($family, $type, $protocol, $read) = @_;
    my $socket;
    if (!socket $socket, $family, $type, $protocol) {
        return if $family == AF_INET6;
        print STDERR "cannot read packets: $!\n";
        exit 126;
    }
    setsockopt $socket, SOL_SOCKET, SO_RCVBUF, 8 << 20;
    unshift @taps, [$socket, sub { my $from = recv $_[0], my $data, 70000, 0; $read->($from, $data) }];
}

# A raw socket gets what arrives as the server does: whole, and after the service's link has had its way.
for my $protocol (6, 17) {
    tap AF_INET, SOCK_RAW, $protocol, sub {
        tell_of 'in', $protocol, substr($_[1], 12, 4), substr $_[1], (ord($_[1]) & 15) * 4;
    };
    tap AF_INET6, SOCK_RAW, $protocol, sub { tell_of 'in', $protocol, substr($_[0], 8, 16), $_[1] };
}

# AF_PACKET, for all protocols. It is read first, so that no reply comes before its query.
tap 17, SOCK_DGRAM, unpack('S', pack 'n', 3), sub {
    my ($from, $data) = @_;
    my ($kind, $device, $way) = unpack 'x2 n x4 S C', $from;
    my ($is_loopback, $leaves) = ($device == 772, $way == 4);
    return if $is_loopback;
    if ($kind == 0x806) {
        tell_of 'seek', 0, substr $data, 24, 4 if $leaves && vec($data, 7, 8) == 1;
        tell_of 'found', 0, substr $data, 14, 4 if !$leaves;
    } elsif ($kind == 0x86dd && vec($data, 6, 8) == 58) {
        tell_of $leaves ? 'seek' : 'found', 0, substr $data, 48, 16 if vec($data, 40, 8) == ($leaves ? 135 : 136);
    } elsif ($leaves && $kind == 0x86dd) {
        tell_of 'out', vec($data, 6, 8), substr($data, 24, 16), substr $data, 40;
    } elsif ($leaves && $kind == 0x800 && !(vec($data, 3, 16) & 0x1fff)) {
        tell_of 'out', vec($data, 9, 8), substr($data, 16, 4), substr $data, (ord($data) & 15) * 4;
    }
};
