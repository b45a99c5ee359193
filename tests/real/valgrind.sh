# shellcheck shell=bash
# needs: valgrind
# Several blocks are lost, since a stale copy of the last pointer can make its block reachable.
echo 'void *malloc(unsigned long); int main(void) { for (int i = 0; i < 9; i++) malloc(9); }' |
    cc -w -xc - -o main
run valgrind -q --leak-check=full --error-exitcode=9 ./main 2>&1 |
    grep -Eo '\w+ lost|Invalid.*|Conditional.*|Syscall.*|WARNING.*|^\[.*|^pprofd.*'
