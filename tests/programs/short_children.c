/* Forks children that each take a sample or two, in code that the parent never runs. */
#include "tests/programs/commands.h"

#include <search.h>
#include <sys/wait.h>

NOINLINE static int compare_slowly(const void *left, const void *right)
{
    burn(0.006);
    return left != right;
}

/* By way of the C library, of which an embedded parent has two copies. */
NOINLINE static int only_in_child(void)
{
    static const int key, only;
    size_t count = 1;
    const void *volatile found = lfind(&key, &only, &count, sizeof key, compare_slowly);
    return found != NULL;
}

static long children(long count)
{
    for (long i = 0; i < count; i++) {
        const pid_t child = fork();
        if (child == 0)
            _exit(only_in_child());
        CHECK(waitpid(child, NULL, 0) == child, "no child");
    }
    return 0;
}

int main(void)
{
    static const struct command commands[] = {{"children", children}};
    const volatile int status = obey(commands, COUNT(commands));
    return status;
}
