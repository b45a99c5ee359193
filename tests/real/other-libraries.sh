# shellcheck shell=bash
# needs: musl-gcc
# Children that cannot load the profiler.
echo 'int puts(const char *); int main(void) { return puts("hello") < 0; }' >main.c
musl-gcc main.c -o with-musl
cc -static main.c -o static
run bash -c './with-musl; echo $?; ./static; env ./with-musl; echo ./with-musl | xargs env'
run perl -e 'system "./with-musl"; print `./with-musl 2>&1`'
