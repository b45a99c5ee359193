# workload.pl SCENARIO [SECONDS]
# Repeats a scenario for ever, or for that long, and then prints each distinct result.
# A comment at the end of a line names it for the tests.
use v5.36;
use utf8;
use feature qw(defer);
no warnings qw(experimental::defer recursion);
use List::Util qw(first);
use Sub::Util qw(set_subname);
use Time::HiRes qw(time);

package Shape {
    use overload '+' => sub ($self, $rounds, $) { $self->área($rounds) };  # overload

    sub área ($self, $rounds) {
        my $sum = 0;
        $sum += $_ % 7 for 1 .. 3 * $rounds;  # heavy
        $sum += $_ % 7 for 1 .. $rounds;  # light
        return $sum;
    }
}

sub inner ($rounds = 5000) {
    return Shape->área($rounds);  # inner
}

# The work is uneven, so that it cannot fall into step with the samples.
sub compare {
    first { inner(2500 + int rand 5000) < 0 } 1;  # compare
    return $a <=> $b;
}

sub sandwich {
    my @sorted = sort { compare() } 3, 1, 2;  # sandwich
    return $sorted[0];
}

sub helper {
    return ('ab' x 300) =~ /^(?:a|b)*(?:a|b)*[cd]/ ? 1 : 0;
}

sub after_eval {
    eval { die "thrown\n" };
    eval '1' or die;
    require strict;
    return first { inner() } 1;
}

# Each eval here starts another loop, which has no frame of its own.
sub catching {
    return first { after_eval() } 1;
}

sub overloading {
    return (bless {}, 'Shape') + 5000;
}

sub Guard::DESTROY {
    inner();
}

sub destructors {
    my $guard = bless {}, 'Guard';
    undef $guard;
    return 1;
}

sub regexes {
    return 'ab' =~ /a(?{ inner() })b/;
}

sub deferring {
    my sub lexical { inner() }
    defer { lexical() }
    return 1;
}

sub call_even ($code) { $code->() }
sub call_odd ($code)  { $code->() }

sub short_lived {
    my $sum = call_even(eval '{ my sub even { inner(300) } \&even }');
    return $sum + call_odd(eval '{ my sub odd { inner(300) } \&odd }');
}

sub renamed_as ($name) {
    my $rounds = 300;
    return set_subname($name, sub { inner($rounds) });
}

sub renaming {
    my $sum = call_even(renamed_as('even'));
    return $sum + call_odd(renamed_as('odd'));
}

sub evals {
    return eval "\n\ninner()";
}

# Outer.pm uses Inner.pm, whose body does the work.
sub importing {
    my %sources = ('Outer.pm' => qq{#line 10 "Outer.pm"\nuse Inner; 1},
                   'Inner.pm' => qq{#line 20 "Inner.pm"\nmain::inner()});
    local @INC = sub ($, $name) { \$sources{$name} };
    delete @INC{keys %sources};
    return require Outer;
}

sub descend ($depth) {
    return $depth ? descend($depth - 1) + 1 : sandwich();
}

sub deep     { descend(520) }
sub too_deep { descend(2000) }

sub napping {
    return first { sleep 100 } 1;  # napping
}

sub allocating {
    state @kept;
    $kept[@kept % 64] = 'x' x (100_000 + rand 1000);  # allocating
    @kept = () if @kept > 60;
    return 1;
}

sub sharing ($queue) {
    while (1) {
        $queue->enqueue(1 .. 10);
        $queue->dequeue(10);
    }
}

sub worker { sandwich() while 1 }

sub threaded {
    require threads;
    threads->create(\&worker);
    threads->create(\&napping);
    helper() while 1;
}

sub contended {
    require threads;
    require Thread::Queue;
    my $queue = Thread::Queue->new;
    threads->create(\&sharing, $queue);
    sharing($queue);
}

sub forked {
    sandwich() while !(state $child = fork);
    sleep 100;
}

sub garbage {
    my @nodes = map { my $number = $_; {text => 'x' x $_, code => sub { $number }} } 1 .. 1000;
    return scalar @nodes;
}

sub mixture {
    return sandwich() + helper() + catching() + overloading() + destructors() + regexes()
        + deferring() + short_lived() + renaming() + evals() + importing() + garbage();
}

my $scenario = main->can($ARGV[0]);
my $end = time + ($ARGV[1] // 'inf');
my %results;
$| = 1;
say 'ready';
while (!%results || time < $end) {
    my $result = $scenario->();  # main
    $results{$result} = 1;
}
say join ' ', sort keys %results;
