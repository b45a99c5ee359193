# shellcheck shell=bash
# What the cases in this folder may call. Each is run in an empty directory: once as it is, and once
# for each way of profiling. All that it prints must be the same every time.
#
# Comments at the head of a case:
#   needs:   "root", programs, or Python modules, without which it is skipped
#   quick:   it is part of scripts/test
#   threads: why it may differ while the profiler has threads in the program


# run PROGRAM [ARGUMENT...]: starts a program, under the profiler or not, and prints its status.
run() {
    local status=0
    # The shell's own report of a fatal signal would hold a pid.
    { "$LAUNCHER" "$@" 2>&"$errors" {errors}>&- || status=$?; } {errors}>&2 2>/dev/null
    echo "[$1: $status]"
}

# await COMMAND...: repeats a command until it succeeds.
await() {
    until "$@" &>/dev/null; do sleep 0.05; done
}

# Runs ./main, a build of sanitized.c: as the first process and as a child, right and mistaken.
compare_sanitized() {
    # Sanitizers before LLVM 18 crash at random where the kernel randomizes many address bits.
    run setarch -R ./main
    run setarch -R sh -c './main; echo $?'
    run setarch -R ./main mistaken 2>&1 | sed -En 's/^(SUMMARY: \w+: \S+ \S+).*/\1/p; /^(done|\[|pprofd)/p'
}
