#include "collector/symbol/deadline.h"

#include "collector/base/clock.h"

static _Atomic bool hurry;

void deadline_set_hurry(bool is_set)
{
    hurry = is_set;
}

bool deadline_is_hurried(void)
{
    return hurry;
}

bool deadline_has_passed(int64_t deadline_ns)
{
    return hurry || monotonic_ns() >= deadline_ns;
}
