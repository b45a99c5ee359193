/* Moves its code to other memory once it has read a line, and says so. The arguments are
 * "anonymous" or "file", which stands for hugetlbfs, and "whole" or "part". */
#include "tests/hosts/host.h"

#include <dlfcn.h>
#include <sys/mman.h>

#define OWN_PAGE __attribute__((aligned(4096)))

extern char etext[];
void _init(void);

static volatile long sink;

OWN_PAGE NOINLINE static void leaf(void)
{
    for (int i = 0; i < 100000; i++)
        sink += i;
}

OWN_PAGE NOINLINE static void middle(void)
{
    leaf();
    sink++;
}

OWN_PAGE NOINLINE static void outer(void)
{
    middle();
    sink++;
}

static void move(uintptr_t start, uintptr_t limit, bool to_file)
{
    const size_t page = (size_t)getpagesize();
    start = start / page * page;
    const size_t size = (limit - start + page - 1) / page * page;
    const int fd = to_file ? memfd_create("hugepage", 0) : -1;
    CHECK(!to_file || ftruncate(fd, (off_t)size) == 0, "ftruncate");
    void *const copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
                            to_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    CHECK(copy != MAP_FAILED, "mmap");
    memcpy(copy, (void *)start, size);
    CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0, "mprotect");
    void *const moved =
        to_file ? mmap((void *)start, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0)
                : mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    CHECK(moved != MAP_FAILED, "moving");
}

int main(int argc, char **argv)
{
    CHECK(argc == 3 && getchar() == '\n', "usage: %s anonymous|file whole|part", argv[0]);
    const bool whole = strcmp(argv[2], "whole") == 0;
    move(whole ? (uintptr_t)_init : (uintptr_t)middle,
         whole ? (uintptr_t)etext : (uintptr_t)middle + 1, strcmp(argv[1], "file") == 0);
    dlclose(dlopen("libresolv.so.2", RTLD_NOW)); /* so that the mappings are read again */
    puts("moved");
    fflush(stdout);
    for (;;)
        outer();
}
