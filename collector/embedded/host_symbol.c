#include "collector/embedded/host_symbol.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

void *host_symbol(const char *name)
{
    return dlsym(dlopen(NULL, RTLD_LAZY), name);
}

/* A program that uses this variable has a copy of it, and then only that copy is ever set. */
__attribute__((constructor)) static void learn_program_name(void)
{
    program_invocation_short_name = *(char **)host_symbol("program_invocation_short_name");
}
