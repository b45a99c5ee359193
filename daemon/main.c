/* The pprofd command. It carries out `run` itself and depends on libc alone, so that it adds
 * little to a program's start; the other commands are private programs. For a bundle it is linked
 * statically, with IS_BUNDLED set. */
#include "collector/base/explain.h"
#include "daemon/installation.h"
#include "daemon/module_check.h"
#include "daemon/private_program.h"
#include "daemon/run.h"

#include <errno.h>

static int hand_over(const char *program, char *const *arguments)
{
    struct reason why;
    char path[PATH_MAX];
    if (installation_find(program, path, &why) == 0) {
        private_program_execute(path, arguments);
        explain_errno(&why, -errno, "cannot run %s", path);
    }
    return command_fail(EXIT_FAILURE, &why);
}

int main(int count, char **arguments)
{
    const struct command *command = count > 1 ? command_find(arguments[1]) : NULL;
    if (command && command->program)
        return hand_over(command->program, arguments);
    struct invocation invocation;
    invocation_parse_or_exit(arguments, &invocation);
    return run_program(&invocation, IS_BUNDLED ? NULL : module_check);
}
