/* The C between two Python functions, called through ctypes, which gives up the GIL for it. */
#include <pthread.h>

long c_middle(long (*callback)(void));
long c_spin(long rounds);
int c_thread(long (*callback)(void));

long c_middle(long (*callback)(void))
{
    return callback() + 1;
}

long c_spin(long rounds)
{
    volatile long sum = 0;
    while (rounds-- > 0)
        sum += rounds;
    return sum;
}

/* Python makes a state for this thread at each call, and frees it after. */
static void *c_thread_main(void *callback)
{
    while (((long (*)(void))callback)() >= 0)
        c_spin(1000000);
    return NULL;
}

int c_thread(long (*callback)(void))
{
    pthread_t thread;
    return pthread_create(&thread, NULL, c_thread_main, (void *)callback);
}
