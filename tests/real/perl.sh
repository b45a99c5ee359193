# shellcheck shell=bash
# quick: yes
run perl <<'END'
use threads; use POSIX; use Time::HiRes qw(setitimer ITIMER_PROF); $| = 1;
print join(",", map $_->join, map threads->create(sub { $s += $_ for 1..300000; $s }), 1..3), "\n";
$SIG{PROF} = sub { $ticks++ }; setitimer(ITIMER_PROF, 0.01, 0.01); 1 until $ticks > 5;
setitimer(ITIMER_PROF, 0);
$0 = "x" x 5000; $ENV{ADDED} = "yes"; print `echo \$ADDED`;
if (open(my $child, "-|")) { print <$child> } else { print "child\n"; POSIX::_exit(0) }
print join(",", grep defined $SIG{$_}, sort keys %SIG), "\n";
eval { local $SIG{ALRM} = sub { die "alarm\n" }; Time::HiRes::alarm(0.1); sleep 60 }; print $@;
system("kill -9 \$\$"); print "$?\n"; exit 5;
END
