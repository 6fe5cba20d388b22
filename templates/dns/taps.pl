# Hears the packets of this network stack, for a script that has `heard(WHAT, PROTOCOL, PEER, DATA)`.
# WHAT is out or in for UDP or TCP, and seek or found for the search for a neighbour's hardware address.
sub heard;
sub address_of { inet_ntop(length $_[0] == 4 ? AF_INET : AF_INET6, $_[0]) }

sub tap {
    my ($family, $type, $protocol, $read) = @_;
    my $socket;
    if (!socket $socket, $family, $type, $protocol) {
        return if $family == AF_INET6;
        print STDERR "cannot read packets: $!\n";
        exit 126;
    }
    setsockopt $socket, SOL_SOCKET, SO_RCVBUF, 8 << 20;
    my $take = sub { my $from = recv($_[0], my $data, 70000, $_[1]) // return; $read->($from, $data); 1 };
    unshift @taps, [$socket, $take, $family];
}

# A raw socket gets what arrives as the server does: whole, and after the service's link has had its way.
for my $protocol (6, 17) {
    tap AF_INET, SOCK_RAW, $protocol, sub {
        heard 'in', $protocol, substr($_[1], 12, 4), substr $_[1], (ord($_[1]) & 15) * 4;
    };
    tap AF_INET6, SOCK_RAW, $protocol, sub { heard 'in', $protocol, substr($_[0], 8, 16), $_[1] };
}

# AF_PACKET, for all protocols. It is read first, so that no reply comes before its query.
tap 17, SOCK_DGRAM, unpack('S', pack 'n', 3), sub {
    my ($from, $data) = @_;
    my ($kind, $device, $way) = unpack 'x2 n x4 S C', $from;
    my ($is_loopback, $leaves) = ($device == 772, $way == 4);
    return if $is_loopback;
    if ($kind == 0x806) {
        heard 'seek', 0, substr $data, 24, 4 if $leaves && vec($data, 7, 8) == 1;
        heard 'found', 0, substr $data, 14, 4 if !$leaves;
    } elsif ($kind == 0x86dd && vec($data, 6, 8) == 58) {
        heard $leaves ? 'seek' : 'found', 0, substr $data, 48, 16 if vec($data, 40, 8) == ($leaves ? 135 : 136);
    } elsif ($leaves && $kind == 0x86dd) {
        heard 'out', vec($data, 6, 8), substr($data, 24, 16), substr $data, 40;
    } elsif ($leaves && $kind == 0x800 && !(vec($data, 3, 16) & 0x1fff)) {
        heard 'out', vec($data, 9, 8), substr($data, 16, 4), substr $data, (ord($data) & 15) * 4;
    }
};
