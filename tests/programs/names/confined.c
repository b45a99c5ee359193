/* Confines itself to a folder as pprofd-download does, and says which of some files it can make. */
#include "daemon/download/confinement.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/syscall.h>

int main(int count, char **arguments)
{
    struct reason why;
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
        return 77;
    if (confine_to_cache(arguments[1], &why) < 0)
        return 1;
    for (int i = 2; i < count; i++)
        if (open(arguments[i], O_WRONLY | O_CREAT, 0600) >= 0)
            puts(arguments[i]);
    return 0;
}
