# shellcheck shell=bash
# threads: ThreadSanitizer refuses threads that start before it has
clang -g -pthread -fsanitize=thread "$CASES/sanitized.c" -o main
compare_sanitized
