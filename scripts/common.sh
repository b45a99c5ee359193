# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the sources.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian's pytest and protobuf are for Debian's Python, which need not be first on PATH.
export PYTHON=/usr/bin/python3
export PYTHONDONTWRITEBYTECODE=1
# No debugger or other tool that is run from here asks a public server.
export DEBUGINFOD_URLS=
jobs=$(nproc)
SKIPPED=77          # an exit status, as in Automake
INTERRUPTED=130     # by Ctrl-C, which a job in the background would ignore
NO_TESTS_SELECTED=5 # pytest's

say() {
    printf '== %s\n' "$*"
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        die "failed: $*"
    }
}

# build_in DIRECTORY [CONFIGURE OPTION...]
build_in() {
    local directory=$1 sources=$PWD
    shift
    mkdir -p "$directory"
    if [ -e config.status ]; then
        # Autoconf refuses a second build of sources that were configured in place.
        sources=$directory/sources
        rm -rf "$sources" && mkdir "$sources"
        tar -c --exclude-vcs --exclude=node_modules --exclude=./build-{arm,bundle,demo,oldest,test} \
            --exclude=./build . |
            tar -x -C "$sources"
        quietly make -C "$sources" distclean
    fi
    [ -e "$sources/configure" ] || quietly autoreconf -fi "$sources"
    # libtool starts a shell for each file, and bash is slow to start it.
    local command=(CONFIG_SHELL=/bin/sh /bin/sh "$sources/configure" "$@")
    if [ "$(cat "$directory/configured" 2>/dev/null)" != "${command[*]}" ]; then
        [ ! -e "$directory/Makefile" ] || make -C "$directory" distclean >/dev/null 2>&1 || true
        quietly env -C "$directory" "${command[@]}"
        echo "${command[*]}" >"$directory/configured"
    fi
    quietly make -C "$directory" -j"$jobs"
}

# build_and_install DIRECTORY PREFIX [CONFIGURE OPTION...]
build_and_install() {
    local directory=$1 prefix=$2
    build_in "$directory" "--prefix=$prefix" "${@:3}"
    rm -rf "$prefix"
    quietly make -C "$directory" install
}

# Prints a directory that every user can read, as a checkout may not be. Some tests change user.
shared_directory() {
    local readable=${TMPDIR:-/tmp}/pprofd-tests-$UID
    mkdir -p "$readable"
    [[ -O $readable && ! -L $readable ]] || die "$readable belongs to another user"
    chmod 755 "$readable"
    echo "$readable"
}

# Sets PPROFD_BUILD and PPROFD_PREFIX for pytest, unless the caller has chosen a build already.
prepare_tests() {
    [ -z "${PPROFD_BUILD:-}" ] || return 0
    scripts/install-packages
    umask 022
    export PPROFD_BUILD=$PWD/build-test
    PPROFD_PREFIX=$(shared_directory)/prefix-$(cksum <<<"$PWD" | cut -d ' ' -f 1)
    export PPROFD_PREFIX
    say "Building in $PPROFD_BUILD"
    # The code is the same as with the default -g, and is compiled sooner.
    build_and_install "$PPROFD_BUILD" "$PPROFD_PREFIX" --enable-werror CFLAGS="${CFLAGS:--g1 -O2}"
}

passed=0 failed=0 skipped=0

# Runs a command, and counts it as one test.
run_check() {
    if "$@"; then
        ((++passed))
    elif [ $? = "$SKIPPED" ]; then
        ((++skipped))
    else
        ((++failed))
    fi
}

# start_checks 'COMMAND LINE'...
# Runs them in turn, in the background. finish_checks waits, shows their output and counts them.
start_checks() {
    check_lines=("$@") check_results=$(mktemp -d)
    for i in "${!check_lines[@]}"; do
        local status=0
        # shellcheck disable=SC2086 # it is split into words
        env --default-signal=INT ${check_lines[i]} >"$check_results/$i.output" 2>&1 || status=$?
        echo $status >"$check_results/$i.status"
        ((status != INTERRUPTED)) || exit
    done &
    check_runner=$!
}

finish_checks() {
    wait "$check_runner"
    for i in "${!check_lines[@]}"; do
        say "${check_lines[i]}"
        cat "$check_results/$i.output"
        run_check sh -c "exit $(<"$check_results/$i.status")"
    done
    rm -r "$check_results"
}

# Runs pytest with these arguments, and counts its tests.
run_pytest() {
    local report status=0 counts=(0 0 0)
    report=$(mktemp)
    "$PYTHON" -m pytest -q --timeout=900 --durations=5 --junitxml="$report" "$@" || status=$?
    [ ! -s "$report" ] || read -ra counts < <("$PYTHON" scripts/count_results.py "$report")
    rm "$report"
    # A run can also fail outside any test.
    ((status == 0 || status == NO_TESTS_SELECTED || counts[1] > 0)) || counts[1]=1
    passed=$((passed + counts[0])) failed=$((failed + counts[1])) skipped=$((skipped + counts[2]))
}

# Succeeds if something passed and nothing failed.
report_counts() {
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0 && passed > 0))
}

# find_interpreters [--all]
# shellcheck disable=SC2120 # the option is optional
find_interpreters() {
    export PPROFD_TEST_PATH=${PPROFD_TEST_PATH:-$(scripts/fetch-interpreters "$@")}
}

# The package with the tests of Debian's Python.
python_test_suite() {
    echo "lib$(basename "$(realpath "$PYTHON")")-testsuite"
}
