# More arguments: queries. Keeps some of them under way, and prints a line for each: its number from 0, then
# the reply, or "!" and what went wrong.
my $AT_ONCE = 32;
my ($next, %waiting) = 0;

sub settle {
    my ($number, $reply) = @_;
    print "$number ", defined $reply ? unpack('H*', $reply) . "\n" : "! $@";
}

# The reply if it is there. A truncated one is asked for again over TCP, in the background too.
sub advance {
    my ($number, $socket, $deadline, $stream) = @{+shift};
    my $query = pack 'H*', $ARGV[$number];
    my $reply = $stream ? from_stream($socket, $now + $seconds) : receive($socket, 65535, $deadline);
    my $is_ours = substr($reply, 0, 2) eq substr($query, 0, 2);
    return settle($number, $reply) if $stream || $is_ours && !is_truncated($reply);
    $socket = dial(SOCK_STREAM, pack('n/a*', $query)) if $is_ours;
    $waiting{$socket} = [$number, $socket, $deadline, $is_ours];
}

while ($next < @ARGV || %waiting) {
    for (; $next < @ARGV && keys %waiting < $AT_ONCE; $next++) {
        my $socket = eval { dial(SOCK_DGRAM, pack 'H*', $ARGV[$next]) };
        $socket ? $waiting{$socket} = [$next, $socket, $now + $seconds] : settle($next);
    }
    my ($oldest) = sort { $a->[2] <=> $b->[2] } values %waiting or next;
    my @ready = await($oldest->[2], map $_->[1], values %waiting);
    for my $job (delete @waiting{@ready}) {
        eval { advance($job); 1 } or settle($job->[0]);
    }
    if (!@ready) {
        $@ = "timed out\n";
        settle(delete($waiting{ $oldest->[1] })->[0]);
    }
}
