# shellcheck shell=bash
clang -g -pthread -fsanitize=address "$CASES/sanitized.c" -o main
compare_sanitized
