/* embed LIBPYTHON loads Python, and starts and ends it on command. */
#include "tests/programs/commands.h"

#include <dlfcn.h>

static const char *path;
static void *python;

static long initialize(NO_ARGUMENT)
{
    if (!python)
        python = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    CHECK(python, "%s", dlerror());
    ((void (*)(int))dlsym(python, "Py_InitializeEx"))(0);
    return 0;
}

NOINLINE static long keep_objects(long count)
{
    char code[128];
    snprintf(code, sizeof code, "kept = [b'x' * (223 - i %% 2) for i in range(%ld)]", count);
    const long error = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(code);
    return error == 0 ? count : -1;
}

static long finalize(NO_ARGUMENT)
{
    return ((int (*)(void))dlsym(python, "Py_FinalizeEx"))();
}

static long unload(NO_ARGUMENT)
{
    const int error = dlclose(python);
    python = NULL;
    return error;
}

int main(int count, char **arguments)
{
    const struct command commands[] = {{"initialize", initialize},
                                       {"keep_objects", keep_objects},
                                       {"finalize", finalize},
                                       {"unload", unload}};
    path = arguments[count - 1];
    return obey(commands, COUNT(commands));
}
