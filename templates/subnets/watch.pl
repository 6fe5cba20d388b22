# watch UPDATE: asks the routers next to this service for their hardware address, and has UPDATE put the
# routes of a silent one last. Its broadcasts also keep the subnet's packets passing a firewall on the node.
# The list has a word for each subnet: NAME,OWN_ADDRESS,MEMBERS,ROUTER...
use strict;
use Socket;

my ($PF_PACKET, $ARP, $PAUSE, $MOST_MISSED) = (17, 0x0806, 0.5, 4);
$0 = "dnsb-watch";
open(my $lock, ">", "/dev/shm/.dnsb-watch") or die $!;
flock($lock, 6) or exit;
socket(my $link, $PF_PACKET, SOCK_DGRAM, unpack("S", pack("n", $ARP))) or die $!;

sub first_line { open(my $file, "<", shift) or return ""; return scalar <$file> // ""; }

sub ask {
    my ($name, $own, $wanted, $to) = @_;
    my $index = first_line("/sys/class/net/$name/ifindex") or return;
    my $hardware = pack("(H2)6", split(/:/, first_line("/sys/class/net/$name/address")));
    my $request = pack("nnCCn a6 a4 x6 a4", 1, 0x0800, 6, 4, 1, $hardware, inet_aton($own), inet_aton($wanted));
    send($link, $request, 0, pack("S n i S C C a8", $PF_PACKET, $ARP, $index, 0, 0, 6, $to // "\xff" x 6));
}

my (%missed, %hardware);
my $silent = "";
for (my $round = 0; my @subnets = split(" ", first_line("/dev/shm/.dnsb-watched")); $round++) {
    my %asked;
    for (@subnets) {
        my ($name, $own, $members, @routers) = split(/,/);
        # The more members hear it, the rarer it is; but a firewall forgets a silent peer after 30 s.
        ask($name, $own, $own) if $round % ($members < 40 ? $members + 2 : 40) == 0;
        $asked{$_} = 1, ask($name, $own, $_, $missed{$_}++ ? undef : $hardware{$_}) for @routers;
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
