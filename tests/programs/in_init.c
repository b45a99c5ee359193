/* Loads the library that it is given, and stays in a function that the library's _init calls. _init
 * has no unwind table and, on x86-64, no frame pointer. */
#include "tests/hosts/host.h"

#include <dlfcn.h>

static volatile bool loading;

void __gmon_start__(void)
{
    while (loading)
        spin(1000);
}

int main(int argc, char **argv)
{
    loading = true;
    return argc != 2 || !dlopen(argv[1], RTLD_NOW);
}
