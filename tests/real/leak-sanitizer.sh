# shellcheck shell=bash
gcc -g -pthread -fsanitize=leak "$CASES/sanitized.c" -o main
compare_sanitized
