# More arguments: queries. Keeps some of them under way, and prints a line for each: its number from 0, then
# the reply, or "!" and what went wrong.
my $AT_ONCE = 16;
# A busy server may drop a query, and that is no difference of opinion.
my $RESEND_SECONDS = 2;
my ($next, %waiting) = 0;

sub settle {
    my ($job, $reply) = @_;
    print "$job->{number} ", defined $reply ? unpack('H*', $reply) . "\n" : "! $@";
}

sub wait_for {
    my ($job) = @_;
    my $resend = $now + $RESEND_SECONDS;
    $job->{due} = $job->{tcp} || $resend > $job->{deadline} ? $job->{deadline} : $resend;
    $waiting{ $job->{socket} } = $job;
}

sub begin {
    my ($job) = @_;
    $job->{socket} = dial(SOCK_DGRAM, $job->{query});
    wait_for $job;
}

sub read_reply {
    my ($job) = @_;
    return settle $job, from_stream($job->{socket}, $now + $seconds) if $job->{tcp};
    my $reply = receive($job->{socket}, 65535, $now);
    if (substr($reply, 0, 2) eq substr($job->{query}, 0, 2)) {
        return settle $job, $reply if !is_truncated($reply);
        @$job{qw(socket tcp)} = (dial(SOCK_STREAM, pack 'n/a*', $job->{query}), 1);
    }
    wait_for $job;
}

sub resend {
    my ($job) = @_;
    die "timed out\n" if $job->{due} >= $job->{deadline};
    syswrite $job->{socket}, $job->{query};
    wait_for $job;
}

sub attempt {
    my ($step, $job) = @_;
    eval { $step->($job); 1 } or settle $job;
}

while ($next < @ARGV || %waiting) {
    for (; $next < @ARGV && keys %waiting < $AT_ONCE; $next++) {
        attempt \&begin, { number => $next, query => pack('H*', $ARGV[$next]), deadline => $now + $seconds };
    }
    my ($first) = sort { $a->{due} <=> $b->{due} } values %waiting or next;
    my @ready = await($first->{due}, map $_->{socket}, values %waiting);
    attempt \&read_reply, $_ for delete @waiting{@ready};
    attempt \&resend, delete $waiting{ $first->{socket} } if !@ready;
}
