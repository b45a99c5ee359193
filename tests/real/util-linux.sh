# shellcheck shell=bash
run script -qec 'test -t 1 && echo terminal; exit 3' /dev/null
run flock lock sh -c 'flock -n lock true; echo $?'
run setsid --wait sh -c 'exit 4'
run taskset -c 0 nproc
run setarch -R chrt --batch 0 sh -c 'cat /proc/self/personality'
# Limits that leave no room for the profiler, which says so.
{
    run prlimit --nofile=8 --sigpending=0 --core=0 sh -c 'seq 100000 | cksum'
    run prlimit --as=30000000 seq 3
} 2>&1 | grep -v '^pprofd: not profiling: '
