# shellcheck shell=bash
# grep reports a stack overflow from a handler on an alternate stack.
seq 500000 | run grep -cE '(1|2).*\1'
printf '(%.0s' {1..200000} >pattern
run grep -Ef pattern /dev/null
