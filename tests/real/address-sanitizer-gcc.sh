# shellcheck shell=bash
gcc -g -pthread -fsanitize=address "$CASES/sanitized.c" -o main
compare_sanitized
