# shellcheck shell=bash
# needs: valgrind
echo 'void *malloc(unsigned long); int main(void) { malloc(9); }' | cc -w -xc - -o main
run valgrind -q --leak-check=full --error-exitcode=9 ./main 2>&1 |
    grep -Eo '[0-9,]+ bytes in .* lost|Invalid.*|Conditional.*|Syscall.*|^pprofd.*'
