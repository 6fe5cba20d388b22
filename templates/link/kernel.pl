# kernel.pl FEATURE...: tries each in this container's own network stack, and prints "FEATURE ok" or why not.
# It speaks netlink, since Debian's bare image has Perl, but neither `ip` nor `nft`.
use strict;
use Socket;

my ($NETLINK, $ROUTE, $NETFILTER, $CREATE) = (16, 0, 12, 0x405);

sub field { my ($kind, $value) = @_; return pack("S S a* x![4]", 4 + length $value, $kind, $value); }
sub nested { my $kind = shift; return field($kind | 0x8000, join("", @_)); }
sub message { my ($kind, $flags, $body) = @_; return pack("L S S x8", 16 + length $body, $kind, $flags) . $body; }

sub request {
    my ($protocol, @messages) = @_;
    socket(my $socket, $NETLINK, SOCK_RAW, $protocol) or die "$!\n";
    send($socket, join("", @messages), 0, pack("S x10", $NETLINK)) or die "$!\n";
    my $answers = 0;
    while (defined recv($socket, my $answer, 65536, MSG_DONTWAIT)) {
        $answers++;
        $! = -unpack("x16 l", $answer) and die "$!\n";
    }
    $answers or die "no answer\n";
}

sub rule { request($ROUTE, message(32, $CREATE, pack("C x3 C x2 C x4", shift, 100, 1))); }

# A table of the family `inet`, with a chain of this type at postrouting, and a rule of these expressions.
sub nftables {
    my ($type, @expressions) = @_;
    my $batch = pack("C C n", 0, 0, 10);
    my $new = sub { message(0xa00 | shift, $CREATE, pack("C x3", 1) . join("", field(1, "$type\0"), @_)) };
    my $hook = nested(4, field(1, pack("N", 4)), field(2, pack("N", 100)));
    my $rule = nested(4, map { nested(1, field(1, "$_\0")) } @expressions);
    my @changes = ($new->(0), $new->(3, field(3, "c\0"), $hook, field(7, "$type\0")), $new->(6, field(2, "c\0"), $rule));
    request($NETFILTER, message(16, 1, $batch), @changes, message(17, 1, $batch));
}

my %trials = (
    vxlan => sub {
        my $kind = nested(18, field(1, "vxlan"), nested(2, field(1, pack("L", 1))));
        request($ROUTE, message(16, $CREATE, pack("x16") . field(3, "trial\0") . $kind));
    },
    rules => sub { rule(AF_INET) },
    ipv6 => sub { socket(my $socket, AF_INET6, SOCK_DGRAM, 0) or die "$!\n" },
    rules6 => sub { rule(AF_INET6) },
    nftables => sub { nftables("filter") },
    nat => sub { nftables("nat", "masq") },
);
print "$_ ", eval { $trials{$_}->(); "ok\n" } // $@ for @ARGV;
