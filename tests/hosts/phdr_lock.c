/* Threads live inside dl_iterate_phdr, holding the loader's lock, and inside
 * backtrace(). None may deadlock, and every backtrace must be the same. */
#include "tests/hosts/host.h"

#include <link.h>

#ifdef __GLIBC__
#include <execinfo.h>
#else
#define backtrace(frames, count) ((void)(frames), 2) /* musl has none */
#endif

NOINLINE int phdr_lock_work(struct dl_phdr_info *info, size_t size, void *seen)
{
    CHECK(size > 0 && info->dlpi_phnum > 0, "object without program headers");
    spin(2);
    ++*(int *)seen;
    return 0;
}

static void iterate(void)
{
    int seen = 0;
    dl_iterate_phdr(phdr_lock_work, &seen);
    CHECK(seen >= 3, "only %d loaded objects", seen);
}

/* On 32-bit ARM the C library's own frames have no table, so two must be ours. */
NOINLINE static int stack_depth(void)
{
    void *frames[32];
    return backtrace(frames, COUNT(frames));
}

static void *body(void *arg)
{
    int expected = 0;
    while (running()) {
        if ((intptr_t)arg % 2) {
            iterate();
            continue;
        }
        int depth = stack_depth();
        if (!expected)
            expected = depth;
        CHECK(depth > 1 && depth == expected, "%d frames, not %d", depth, expected);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    run_threads(4, body);
    return ok();
}
