/* Threads throw, catch and rethrow through frames with destructors, so they are
 * nearly always in the unwinder. Every destructor must run exactly once. */
#include "tests/hosts/host.h"

#include <stdexcept>
#include <string>

struct Guard {
    int &destroyed;
    ~Guard()
    {
        destroyed++;
    }
};

NOINLINE static void descend(int depth, int &destroyed)
{
    Guard guard{destroyed};
    if (depth == 1)
        throw std::runtime_error("bottom");
    try {
        descend(depth - 1, destroyed);
    } catch (const std::runtime_error &) {
        throw;
    }
}

extern "C" NOINLINE void *cxx_throw_work(void *)
{
    for (int depth = 1; running(); depth = depth % 12 + 1) {
        int destroyed = 0;
        std::string caught;
        try {
            descend(depth, destroyed);
        } catch (const std::exception &error) {
            caught = error.what();
        }
        CHECK(caught == "bottom", "caught \"%s\"", caught.c_str());
        CHECK(destroyed == depth, "%d of %d destructors ran", destroyed, depth);
        spin(3);
    }
    return nullptr;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    run_threads(4, cxx_throw_work);
    return ok();
}
