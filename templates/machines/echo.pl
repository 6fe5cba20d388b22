# With no arguments, it sends back what it is sent, for two minutes. With addresses, it prints those that do.
use strict;
use IO::Socket::INET;

# Several packets of full size, so that a link with too small an MTU fails.
my $line = ("x" x 8000) . "\n";
$| = 1;

if (!@ARGV) {
    my $server = IO::Socket::INET->new(LocalPort => 7, Listen => 128) or die "cannot listen: $!\n";
    $SIG{ALRM} = sub { exit };
    $SIG{CHLD} = "IGNORE";
    alarm 120;
    while (1) {
        my $peer = $server->accept or next;
        next if fork;
        print $peer scalar <$peer>;
        exit;
    }
}

for my $address (@ARGV) {
    next if fork;
    alarm 8;
    # Swarm takes a moment to tell each machine of the others' containers.
    my $peer;
    select undef, undef, undef, 0.1 until $peer = IO::Socket::INET->new(PeerAddr => "$address:7", Timeout => 1);
    print $peer $line;
    print "$address\n" if <$peer> eq $line;
    exit;
}
1 while wait > 0;
