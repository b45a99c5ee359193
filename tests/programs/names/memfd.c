/* Loads a library made from inlined.c out of a memfd, and runs it.
 *
 *     memfd LIBRARY keep|close    what becomes of the descriptor once it is loaded */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    /* Others of the same name must not be taken for it. */
    memfd_create("plugin", 0);
    const int fd = memfd_create("plugin", 0);
    memfd_create("plugin", 0);
    char path[64], text[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (count != 3 || sendfile(fd, open(arguments[1], O_RDONLY), NULL, 1 << 30) <= 0)
        return 1;
    void *const library = dlopen(path, RTLD_NOW);
    if (!library)
        return 1;
    if (strcmp(arguments[2], "close") == 0)
        close(fd);
    ((void (*)(char *, const char *, size_t))dlsym(library, "entry"))(text, "ready", 6);
    return 0;
}
