# watch UPDATE: does what the lines of /dev/shm/.dnsb-watched say, until there are none.
#
# routers SUBNET OWN ROUTER...   Asks each for its hardware address. UPDATE puts a silent one's routes last.
# peers PORT CARRIER PEER...     Sends to each, so that a firewall on this node takes their VXLAN for replies.
use strict;
use Socket;

my ($PF_PACKET, $ARP, $PAUSE, $MOST_MISSED) = (17, 0x0806, 0.5, 4);
$0 = "dnsb-watch";
open(my $lock, ">", "/dev/shm/.dnsb-watch") or die $!;
flock($lock, 6) or exit;
socket(my $link, $PF_PACKET, SOCK_DGRAM, unpack("S", pack("n", $ARP))) or die $!;

sub lines { open(my $file, "<", shift) or return; return <$file>; }

sub ask {
    my ($name, $own, $router, $to) = @_;
    my ($index, $hardware) = map { lines("/sys/class/net/$name/$_") } "ifindex", "address" or return;
    my $request = pack("nnCCn (H2)6 a4 x6 a4", 1, 0x0800, 6, 4, 1, split(/[:\n]/, $hardware), inet_aton($own), inet_aton($router));
    send($link, $request, 0, pack("S n i S C C a8", $PF_PACKET, $ARP, $index, 0, 0, 6, $to // "\xff" x 6));
}

sub greet {
    my ($port, $carrier, @peers) = @_;
    socket(my $raw, PF_INET, SOCK_RAW, 255) or die $!;
    bind($raw, sockaddr_in(0, inet_aton($carrier))) or return;
    for my $peer (map { inet_aton($_) } @peers) {
        my $header = pack("C x7 C C x2 a4 a4", 0x45, 64, 17, inet_aton($carrier), $peer);
        # A peer sends from either port: kernels differ in whether a range has its upper end.
        send($raw, $header . pack("nnnn", $port, $_, 8, 0), 0, sockaddr_in(0, $peer)) for $port, $port + 1;
    }
}

my (%missed, %hardware);
my $silent = "";
for (my $round = 0; my @lines = lines("/dev/shm/.dnsb-watched"); $round++) {
    my %asked;
    for (@lines) {
        my ($kind, $first, $own, @others) = split;
        if ($kind eq "routers") {
            $asked{$_} = 1, ask($first, $own, $_, $missed{$_}++ ? undef : $hardware{$_}) for @others;
        # Less often on a large subnet; but a firewall forgets a silent peer after 30 s.
        } elsif ($round % (@others < 200 ? 1 + @others / 5 : 40) == 0) {
            greet($first, $own, @others);
        }
    }
    select(undef, undef, undef, $PAUSE);
    while (defined recv($link, my $packet, 64, MSG_DONTWAIT)) {
        my ($operation, $from, $address) = unpack("x6 n a6 a4", $packet);
        next unless $operation == 2 && $asked{$address = inet_ntoa($address)};
        ($missed{$address}, $hardware{$address}) = (0, $from);
    }
    my $now = join(" ", grep { $missed{$_} >= $MOST_MISSED } sort keys %asked);
    next if $now eq $silent;
    open(my $file, ">", "/dev/shm/.dnsb-silent") or die $!;
    print $file $silent = $now;
    close $file;
    system("sh", $ARGV[0], "--routes");
}
