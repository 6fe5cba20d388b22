# More arguments: udp|tcp|tls|https TYPE QUERY. Sends the query, and prints each message of the reply, then
# the milliseconds that it took.
my ($how, $kind, $query) = (@ARGV[0, 1], pack 'H*', $ARGV[2]);
my $port = { tls => 853, https => 443 }->{$how} // 53;

# A zone transfer ends with its second SOA record.
sub count_soa {
    my ($message) = @_;
    my ($questions, $answers) = unpack 'x4 n2', $message;
    my ($at, $count) = (12, 0);
    for my $number (1 .. $questions + $answers) {
        $at += 1 + vec($message, $at, 8) while vec($message, $at, 8) && vec($message, $at, 8) < 192;
        $at += vec($message, $at, 8) ? 2 : 1;
        my ($type, $size) = unpack 'n x6 n', substr($message, $at, 10) . "\0" x 10;
        $at += $number > $questions ? 10 + $size : 4;
        $count++ if $number > $questions && $type == 6;
    }
    return $count;
}

my @messages;
eval {
    if ($how eq 'udp') {
        my $socket = dial(SOCK_DGRAM, $query);
        @messages = receive($socket, 65535, $seconds) until substr($messages[0], 0, 2) eq substr($query, 0, 2);
        @messages = () if is_truncated($messages[0]);
    }
    @messages = over_https($query) if $how eq 'https';
    if (!@messages) {
        my $framed = pack 'n/a*', $query;
        my ($socket, $soas) = ($how eq 'tls' ? dial_tls($framed) : dial(SOCK_STREAM, $framed), 0);
        do {
            push @messages, from_stream($socket, $seconds);
            $soas += count_soa($messages[-1]);
        } while $kind eq 'AXFR' && $soas == 1 && !(vec($messages[-1], 3, 8) & 15);
    }
};
my $failure = $@;
my $cause = $port == 53 ? '' : hang_up();
if ($failure) {
    print STDERR "$address, port $port: ", $cause || $failure;
    exit 1;
}
print map(unpack('H*', $_) . "\n", @messages), int($now * 1000), "\n";
