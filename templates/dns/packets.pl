# Prints what the taps hear while the script that follows waits:
#   packet MILLISECONDS out|in PROTOCOL PEER DATA     UDP or TCP, from its own header on
#   packet MILLISECONDS seek|found 0 PEER             the search for a neighbour's hardware address
sub heard {
    my ($what, $protocol, $peer, $data) = @_;
    printf "packet %.1f %s %d %s %s\n", $now * 1000, $what, $protocol, address_of($peer), unpack 'H*', $data;
}
