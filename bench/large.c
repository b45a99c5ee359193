/* large LIBRARY OFFSET...
 *
 * Calls functions of type long(int), at hexadecimal offsets in a library, in turn and for ever. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    struct link_map *library;
    void *const handle = argc > 2 ? dlopen(argv[1], RTLD_LAZY) : NULL;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0)
        return 2;
    for (;;)
        for (int i = 2; i < argc; i++)
            ((long (*)(int))(library->l_addr + strtoull(argv[i], NULL, 16)))(5000);
}
