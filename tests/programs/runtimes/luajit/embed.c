/* Loads libluajit once the profiler has started, and runs a script. */
#include <dlfcn.h>
#include <stddef.h>

#define FUNCTION(type, name) ((type)dlsym(library, name))

__attribute__((noinline)) static int run_script(void *library, const char *path)
{
    void *const state = FUNCTION(void *(*)(void), "luaL_newstate")();
    FUNCTION(void (*)(void *), "luaL_openlibs")(state);
    return FUNCTION(int (*)(void *, const char *), "luaL_loadfile")(state, path) ||
           FUNCTION(int (*)(void *, int, int, int), "lua_pcall")(state, 0, 0, 0);
}

int main(int argc, char **argv)
{
    void *const library = argc > 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    /* A tail call would leave main out of the stack. */
    const volatile int status = !library || run_script(library, argv[2]);
    return status;
}
