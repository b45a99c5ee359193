/* Prints "ran". Given a program, it runs that instead. */
#include <stdio.h>
#include <unistd.h>

#ifdef OWN_OPTIONS
const char *__asan_default_options(void)
{
    return "exitcode=9";
}
#endif

int main(int argc, char **argv)
{
#ifdef LIST_LIBRARIES /* and do nothing else */
    FILE *const maps = fopen("/proc/self/maps", "r");
    for (int letter; maps && (letter = getc(maps)) != EOF;)
        putchar(letter);
    return !maps;
#endif
    return argc > 1 ? execv(argv[1], argv + 1) : puts("ran") < 0;
}
