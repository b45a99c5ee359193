# tidy.pl SECONDS
# Has Perl::Tidy and Pod::Man go over a module for that long, and prints each distinct result.
use v5.36;
use Digest::MD5 qw(md5_hex);
use Perl::Tidy;
use Pod::Man;

my $end = time + shift;
my $source = $INC{'Pod/Man.pm'};
my %results;
do {
    Perl::Tidy::perltidy(source => $source, destination => \my $tidied, argv => '-npro -se');
    my $parser = Pod::Man->new(utf8 => 1);
    $parser->output_string(\my $page);
    $parser->parse_file($source);
    utf8::encode($_) for $tidied, $page;
    $results{md5_hex($tidied, $page)} = 1;
} while (time < $end);
say join ' ', sort keys %results;
