# shellcheck shell=bash
gcc -g -pthread -fsanitize=undefined "$CASES/sanitized.c" -o main
compare_sanitized
