/* Loads libraries made from busy.c, as told on each line of input, and answers "done".
 *
 *     load PATH    loads it, and runs it for a moment
 *     unload       unloads the last one
 *     run PATH     runs another process of this program, which loads it and ends
 *     limit BYTES  lowers RLIMIT_DATA to what is in use and that much more */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void *load(const char *path)
{
    void *const library = dlopen(path, RTLD_NOW);
    if (!library)
        exit(1);
    ((void (*)(void))dlsym(library, "busy"))();
    return library;
}

static void run(const char *path)
{
    const pid_t child = fork();
    if (child == 0) {
        execl("/proc/self/exe", "loader", path, NULL);
        _exit(1);
    }
    waitpid(child, NULL, 0);
}

static void limit(rlim_t spare)
{
    char line[256];
    FILE *const status = fopen("/proc/self/status", "re");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmData:", 7) == 0)
            spare += strtoul(line + 7, NULL, 10) * 1024;
    fclose(status);
    setrlimit(RLIMIT_DATA, &(struct rlimit){spare, RLIM_INFINITY});
}

int main(int count, char **arguments)
{
    if (count > 1)
        return !load(arguments[1]);
    void *last = NULL;
    for (char line[512]; fgets(line, sizeof line, stdin);) {
        char *argument = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&argument, " ");
        if (strcmp(line, "load") == 0)
            last = load(argument);
        else if (strcmp(line, "run") == 0)
            run(argument);
        else if (strcmp(line, "limit") == 0)
            limit(strtoul(argument, NULL, 10));
        else if (last)
            dlclose(last);
        puts("done");
        fflush(stdout);
    }
    return 0;
}
