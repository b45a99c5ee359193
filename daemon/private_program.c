/* In a bundle, lib/pprofd/NAME is a link to the dynamic linker beside it, which gives the process
 * its name and leaves /proc/self/exe in the usual folder. The program and its libraries are in
 * lib/pprofd/bundled/. The linker is told of them by arguments, which nothing inherits. */
#include "daemon/private_program.h"

#include "collector/base/common.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* These name the image's own libraries, which may be for another C library. */
static void forget_linker_variables(void)
{
    static const char *const names[] = {"LD_AUDIT", "LD_LIBRARY_PATH", "LD_PRELOAD", "GCONV_PATH"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
}

static void execute_bundled(const char *linker, char *program, char *const *arguments)
{
    char *const options[] = {arguments[0], "--inhibit-cache", "--library-path", "$ORIGIN",
                             "--argv0",    arguments[0],      program};
    size_t count = 1;
    while (arguments[count])
        count++;
    char *all[COUNT_OF(options) + count];
    memcpy(mempcpy(all, options, sizeof options), arguments + 1, count * sizeof *arguments);
    forget_linker_variables();
    execv(linker, all);
}

void private_program_execute(const char *path, char *const *arguments)
{
    const char *const name = basename(path);
    char bundled[PATH_MAX];
    (void)snprintf(bundled, sizeof bundled, "%.*sbundled/%s", (int)(name - path), path, name);
    if (access(bundled, F_OK) == 0)
        execute_bundled(path, bundled, arguments);
    else
        execv(path, arguments);
}
