/* Threads with PTHREAD_STACK_MIN stacks work with less room left than one signal
 * frame needs. They must start with most of that stack free and never overflow. */
#include "tests/hosts/host.h"

#include <limits.h>

enum { HEADROOM = 768 };

/* Calls nothing: even lazy symbol binding would overflow the stack. */
NOINLINE bool tiny_stack_work(size_t bytes)
{
    volatile char filler[bytes];
    for (size_t i = 0; i < bytes; i++)
        filler[i] = 'x';
    spin(2000);
    for (size_t i = 0; i < bytes; i++)
        if (filler[i] != 'x')
            return false;
    return true;
}

static void *body(void *arg)
{
    pthread_attr_t attr;
    void *bottom;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attr) == 0, "no stack bounds");
    pthread_attr_getstack(&attr, &bottom, &size);
    pthread_attr_destroy(&attr);
    size_t room = (uintptr_t)&attr - (uintptr_t)bottom;
    CHECK(room >= (size_t)PTHREAD_STACK_MIN / 2, "only %zu bytes of stack", room);
    while (running())
        CHECK(tiny_stack_work(room - HEADROOM), "stack overwritten");
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++) {
        int error = pthread_create(&threads[i], &attr, body, NULL);
        CHECK(error == 0, "pthread_create: %s", strerror(error));
    }
    for (int i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    return ok();
}
