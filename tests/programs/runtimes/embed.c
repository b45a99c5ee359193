/* embed LIBPYTHON loads Python privately, on command, and unloads it again. */
#include "tests/programs/commands.h"

#include <dlfcn.h>

static const char *path;
static void *python;

static long load(NO_ARGUMENT)
{
    python = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(python, "%s", dlerror());
    ((void (*)(int))dlsym(python, "Py_InitializeEx"))(0);
    return 0;
}

static long run(NO_ARGUMENT)
{
    return ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(
        "import time\n"
        "def embedded():\n"
        "    end = time.thread_time() + 0.3\n"
        "    while time.thread_time() < end: sum(range(1000000))\n"
        "embedded()\n");
}

static long unload(NO_ARGUMENT)
{
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    burn(0.05);
    const int error = dlclose(python);
    burn(0.05);
    return error;
}

int main(int count, char **arguments)
{
    static const struct command commands[] = {{"load", load}, {"run", run}, {"unload", unload}};
    path = arguments[count - 1];
    return obey(commands, sizeof commands / sizeof *commands);
}
