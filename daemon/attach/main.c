/* The private program behind `pprofd attach`. */
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "daemon/attach/recording.h"
#include "daemon/attach/serving.h"
#include "daemon/command.h"
#include "daemon/installation.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

static bool has_flag(const struct invocation *invocation, const char *name)
{
    for (size_t row = 0; row < SETTINGS_MAX && settings_table[row].name; row++)
        if (strcmp(settings_table[row].name, name) == 0)
            return invocation->flag_values[row];
    return false;
}

static int check_usage(const struct invocation *invocation, int64_t *pid, struct reason *why)
{
    static const char *const server_flags[] = {"listen", "name", "history", "token-file",
                                               "runtime-dir"};
    if (invocation->command->scope != SCOPE_ATTACH)
        return explain(why, -EINVAL, "use the pprofd command");
    if (parse_integer(invocation->operands[0], 1, INT32_MAX, pid) < 0)
        return explain(why, -EINVAL, "\"%s\" is not a process id; `pgrep NAME` finds one",
                       invocation->operands[0]);
    const bool records = has_flag(invocation, "output");
    if (!records && has_flag(invocation, "seconds"))
        return explain(why, -EINVAL, "--seconds needs --output FILE");
    for (size_t i = 0; records && i < COUNT_OF(server_flags); i++)
        if (has_flag(invocation, server_flags[i]))
            return explain(why, -EINVAL, "--%s is for serving, and --output only writes a file",
                           server_flags[i]);
    return 0;
}

static const struct web_module *load_web_module(struct reason *why)
{
    char path[PATH_MAX];
    if (installation_find("pprofd/web.so", path, why) < 0)
        return NULL;
    void *const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct web_module *const module = library ? dlsym(library, WEB_MODULE_SYMBOL) : NULL;
    if (!module)
        explain(why, -ENOENT, "cannot load the web module: %s", dlerror());
    return module;
}

int main(int count, char **arguments)
{
    (void)count;
    struct invocation invocation;
    struct reason why;
    int64_t pid = 0;
    invocation_parse_or_exit(arguments, &invocation);
    if (check_usage(&invocation, &pid, &why) < 0)
        return command_fail(EXIT_USAGE, &why);
    struct settings *const settings = &invocation.settings;
    if (settings->output[0])
        settings->history_ns = 0;
    const struct web_module *const module = load_web_module(&why);
    struct session *const session = module ? session_open(settings, (pid_t)pid, &why) : NULL;
    if (!session || (settings->output[0] ? attach_record(session, module, settings, &why)
                                         : attach_serve(session, module, settings, &why)) < 0)
        return command_fail(EXIT_FAILURE, &why);
    return EXIT_SUCCESS;
}
