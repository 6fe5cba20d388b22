# Reads a query from each line, and prints the reply to each in the same order, or an empty line.
# More arguments are addresses to send from, one after the other.
# Many go over one TCP connection at once, which no limit on size or rate applies to.
my $AT_ONCE = 100;
my ($TCP_NODELAY, $TCP_QUICKACK) = (1, 12);
my @queries = map { chomp; pack 'H*', $_ } <STDIN>;
my ($next, $answered, @replies, %waiting);

sub framed {
    return join '', map pack('n/a*', pack('n', $_ % 65536) . substr $queries[$_], 2), @_;
}

sub more {
    my @numbers;
    while ($next < @queries && keys %waiting < $AT_ONCE && !exists $waiting{ $next % 65536 }) {
        push @numbers, $waiting{ $next % 65536 } = $next;
        $next++;
    }
    return framed @numbers;
}

sub converse {
    my $socket = dial(SOCK_STREAM, framed(sort { $a <=> $b } values %waiting) . more());
    setsockopt $socket, 6, $TCP_NODELAY, 1;
    my $buffer = '';
    while (%waiting) {
        # A server may hold back its last replies until the earlier ones are acknowledged.
        setsockopt $socket, 6, $TCP_QUICKACK, 1;
        my $data = receive($socket, 1 << 18, $now + $seconds);
        length $data or die "the connection was closed\n";
        $buffer .= $data;
        while (length $buffer >= 2 && length $buffer >= 2 + unpack 'n', $buffer) {
            my $reply = substr substr($buffer, 0, 2 + unpack('n', $buffer), ''), 2;
            my $number = delete $waiting{ unpack 'n', $reply } // next;
            ($replies[$number], $answered) = ($reply, 1);
        }
        syswrite $socket, more() if keys %waiting <= $AT_ONCE / 2;
    }
}

# A server may close a connection after some queries. One that answers nothing on a connection is silent.
sub ask_all {
    ($next, @replies) = 0;
    %waiting = ();
    while ($next < @queries || %waiting) {
        $answered = 0;
        eval { converse() };
        last if !$answered;
        %waiting = () if $@ eq "timed out\n";
    }
    print unpack('H*', $replies[$_] // ''), "\n" for 0 .. $#queries;
}

for my $client (@ARGV ? @ARGV : $source) {
    $source = $client;
    ask_all();
}
