# shellcheck shell=bash
# needs: root
# threads: no thread can start after unshare(CLONE_NEWUSER | CLONE_NEWPID), and pprofd says so
run unshare --user --map-root-user --pid --fork id
