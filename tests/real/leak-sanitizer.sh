# shellcheck shell=bash
# quick: yes
gcc -g -pthread -fsanitize=leak "$CASES/sanitized.c" -o main
compare_sanitized
