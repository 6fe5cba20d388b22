# DNS over TLS and HTTPS, for the script that follows. perl-base has no TLS, so openssl and curl carry it.
# One more argument: the certificate of the CA that must have signed the server's.
my $ca = shift @ARGV;
my ($carrier, $complaints);

sub scratch_file {
    open my $file, '+>', undef or die "cannot make a temporary file: \l$!\n";
    syswrite $file, $_[0];
    return $file;
}

# A socket that is the input and the output of a program, in whose arguments CA stands for that file.
sub carried_by {
    my @program = @_;
    socketpair my $ours, my $theirs, AF_UNIX, SOCK_STREAM, 0 or die "\l$!\n";
    my $trusted = scratch_file($ca);
    $complaints = scratch_file('');
    return $ours if $carrier = fork // die "\l$!\n";
    open STDIN, '<&', $theirs;
    open STDOUT, '>&', $theirs;
    open STDERR, '>&', $complaints;
    # F_SETFD, so that it stays open.
    fcntl $trusted, 2, 0;
    exec map s{^CA$}{'/proc/self/fd/' . fileno $trusted}er, @program or exit 127;
}

sub host { $address =~ /:/ ? "[$address]" : $address }

sub dial_tls {
    my @verify = (qw(-CAfile CA -no-CApath -no-CAstore -verify_return_error -verify_ip), $address);
    my $socket = carried_by(qw(openssl s_client -quiet -verify_quiet -alpn dot), @verify, '-connect', host() . ':853');
    syswrite $socket, $_[0];
    return $socket;
}

sub over_https {
    my $socket = carried_by(
        qw(curl -q --silent --show-error --fail --globoff --noproxy * --cacert CA --capath /nonexistent --data-binary @-),
        map(('--header', "$_: application/dns-message"), qw(Content-Type Accept)),
        'https://' . host() . '/dns-query',
    );
    syswrite $socket, $_[0];
    shutdown $socket, 1;
    my $reply = '';
    while (length(my $more = receive($socket, 65535, $seconds))) { $reply .= $more }
    return length $reply ? $reply : die "the reply is empty\n";
}

# Ends the program, and gives the first thing that it complained of.
sub hang_up {
    return '' if !$carrier;
    kill 'KILL', $carrier;
    waitpid $carrier, 0;
    seek $complaints, 0, 0;
    my ($said) = grep !/^(Can't use SSL_get_servername|Connecting to|depth=)/, <$complaints>;
    for ($said //= '') {
        s/^(?:verify error:num=\d+:|curl: \(60\) (?:SSL[\w ]*: )?)/its certificate is not trusted: /;
        s/^(?:curl: \(\d+\) |\w+:error:\w+:[^:]*:[^:]*:([^:]*).*)/$1/;
        s/^([A-Z][a-z])/\l$1/;
    }
    return $said;
}
