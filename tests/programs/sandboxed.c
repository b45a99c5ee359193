/* Says that it has started, and is then busy for good: in a "loop", or reading the "clock". */
#include "tests/hosts/host.h"

static NOINLINE void loop_work(void)
{
    spin(1000);
}

static NOINLINE void clock_work(void)
{
    for (const double end = now() + 0.001; now() < end;)
        continue;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && ok() == 0, "usage: %s loop|clock", argv[0]);
    for (;;)
        (strcmp(argv[1], "loop") == 0 ? loop_work : clock_work)();
}
