/* Loads the libraries that it is given. */
#include "tests/hosts/host.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    CHECK(!dlerror(), "an error was waiting");
    for (int i = 1; i < argc; i++)
        CHECK(dlopen(argv[i], RTLD_NOW), "%s", dlerror());
    return 0;
}
