/* Prints "ran". Given a program, it runs that instead. */
#include <stdio.h>
#include <unistd.h>

#ifdef OWN_OPTIONS
const char *__asan_default_options(void)
{
    return "exitcode=9";
}
#endif

#ifdef LIKE_GO /* which has this note, and makes its own system calls */
#include <sys/syscall.h>

__asm__(".pushsection .note.go.buildid, \"a\", @note; .balign 4; .long 4, 0, 4;"
        ".ascii \"Go\\0\\0\"; .popsection");

static int execute_directly(const char *path, char *const arguments[])
{
    extern char **environ;
    long result = SYS_execve;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(path), "S"(arguments), "d"(environ)
                     : "rcx", "r11", "memory");
    return (int)-result;
}
#define execv execute_directly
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
