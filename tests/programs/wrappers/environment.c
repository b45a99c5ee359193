/* Checks that the environment is laid out as programs expect, and stays valid after setenv. Then
 * prints whether the array has moved, and the family's key as a child sees it. */
#include "tests/hosts/host.h"

#include <link.h>
#include <sys/auxv.h>

static void check_layout(char **arguments, char **environment, size_t count)
{
    const uintptr_t low = (uintptr_t)arguments[0], high = getauxval(AT_EXECFN);
    CHECK((uintptr_t)environment[0] - low < high - low, "the first string has moved");
    CHECK((uintptr_t)environment[count - 1] - low < high - low, "the last string has moved");
    const ElfW(auxv_t) *entry = (const void *)(environment + count + 1);
    while (entry->a_type != AT_NULL && entry->a_type != AT_ENTRY)
        entry++;
    CHECK(entry->a_un.a_val == getauxval(AT_ENTRY), "no auxiliary vector follows");
}

int main(int argc, char **argv, char **envp)
{
    static char *before[4096];
    size_t count = 0;
    for (; envp[count]; count++)
        before[count] = envp[count];
    CHECK(envp == environ, "envp is not environ");
    check_layout(argv, envp, count);
    for (int i = 0; i < 2000; i++) {
        char name[16];
        snprintf(name, sizeof name, "NEW_%d", i);
        CHECK(setenv(name, "1", 1) == 0 && strdup(name), "%m");
    }
    CHECK(memcmp(before, envp, count * sizeof *envp) == 0, "envp was freed");
    dprintf(STDOUT_FILENO, "%s\n", envp == argv + argc + 1 ? "in place" : "moved");
    return system("echo $PPROFD_FAMILY");
}
