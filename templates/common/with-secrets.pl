# The shell of an image build whose URLs have secrets. Usage: perl THIS [COPIED...] COMMAND
# It puts the secrets back into the command, its variables and the files that had them, runs the command,
# and takes them out of every file that the step wrote. FTP_PROXY has each URL as shown, then as it is.
use strict;
use warnings;

my $command = pop;
my %real = split ' ', delete $ENV{FTP_PROXY} // '';
my $list = "$0.files";

# A program may keep a URL without its login, or keep the login with another path.
my %shown;
while (my ($shown, $real) = each %real) {
    my ($login, $rest, $host) = $real =~ m{^//([^/]*@)?(([^/?]*).*)};
    $shown{$real} = $shown;
    $shown{"//$rest"} = $shown if "//$rest" ne $shown;
    $shown{"//$login$host"} = "//$host" if $login;
}

sub any_of { join '|', map { quotemeta } sort { length $b <=> length $a } @_ }
my ($any_shown, $any_real) = (any_of(keys %real), any_of(keys %shown));
# Not in ssh://git@HOST, which is no secret.
sub fill { $_[0] =~ s/(?<=[ps]:)($any_shown)(?![\w.:-])/$real{$1}/g }
sub hide { $_[0] =~ s/(?<=[ps]:)($any_real)/$shown{$1}/g }

sub content {
    open my $file, '<', $_[0] or return '';
    local $/;
    return <$file> // '';
}

sub store {
    open my $file, '>', $_[0] or die "cannot write $_[0]: $!\n";
    print {$file} $_[1];
}

# The files that `find` gives for these arguments, if they hold one of the texts.
sub holding {
    my ($texts, @find) = @_;
    local $ENV{TEXTS} = join "\n", @$texts;
    my $script = 'printenv TEXTS >/dev/shm/.texts; find "$@" -type f -print0 | xargs -0r grep -lZFf /dev/shm/.texts';
    open my $names, '-|', 'sh', '-c', $script, 'sh', @find or die "cannot run sh: $!\n";
    local $/;
    return split /\0/, <$names> // '';
}

exec '/bin/sh', '-c', $command unless %real;
my $began = time - 2;
my @known = grep { -e } @ARGV, split /\0/, content($list);
for my $path (@known ? holding([keys %real], @known) : ()) {
    my $text = content($path);
    store($path, $text) if $text !~ /\0/ && fill($text);
}
fill($_) for $command, values %ENV;

my $status = system '/bin/sh', '-c', $command;

my @written;
for my $path (holding([keys %shown], '/', '-xdev', '-newerct', "\@$began")) {
    my $text = content($path);
    next unless hide($text);
    if ($text =~ /\0/) {
        unlink $path;
        warn "a secret of a URL was written into $path, from which it cannot be taken out\n";
        $status ||= 1;
    } else {
        store($path, $text);
        push @written, $path;
    }
}
store($list, join "\0", @written) if @written;
exit($status ? $status >> 8 || 1 : 0);
