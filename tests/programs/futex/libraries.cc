/* The main thread waits for std::atomic::wait, or before C++20 for Abseil's mutex. */
#include "tests/programs/futex/sleeping.h"

#if __cplusplus < 202002L
#include <absl/synchronization/mutex.h>
static absl::Mutex lock;
#else
#include <atomic>
static struct {
    std::atomic<int> held;
    void Lock()
    {
        while (held.exchange(1))
            held.wait(1);
    }
    void Unlock()
    {
        held = 0;
        held.notify_one();
    }
} lock;
#endif

static volatile bool is_held, is_wanted;

static void *hold(void *unused)
{
    lock.Lock();
    is_held = true;
    while (!is_wanted)
        usleep(1000);
    await_sleep(getpid(), SYS_futex);
    usleep(100000);
    lock.Unlock();
    return unused;
}

extern "C" NOINLINE void take_lock()
{
    lock.Lock();
    is_wanted = false;
}

int main()
{
    spawn(hold, nullptr);
    while (!is_held)
        usleep(1000);
    const double before = now();
    is_wanted = true;
    take_lock();
    dprintf(STDOUT_FILENO, "waited %.0f\n", (now() - before) * 1e9);
    return getchar() != EOF;
}
