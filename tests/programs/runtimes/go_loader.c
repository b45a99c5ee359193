/* Runs the program in go/, built as a library, once the profiler has started. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    void *const library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    void (*const run)(void) = library ? (void (*)(void))dlsym(library, "goMain") : NULL;
    if (run)
        run();
    return !run;
}
