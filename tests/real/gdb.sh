# shellcheck shell=bash
# quick: yes
echo 'int twice(int n) { return 2 * n; } int main(void) { return twice(2); }' >main.c
cc -g main.c -o main
run gdb -nx -batch -ex 'handle SIG57 nostop noprint pass' \
    -ex 'break twice' -ex run -ex 'print n = 3' -ex continue main 2>&1 |
    grep -Eo '^\$.*|exited with.*|received signal.*|^pprofd.*'
