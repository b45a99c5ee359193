#include "collector/gather/remote/side_thread.h"

enum { STACK_BYTES = 256 << 10 };

static void interrupt(int number)
{
    (void)number;
}

int side_thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigaction(SIDE_THREAD_INTERRUPT,
              &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
    pthread_attr_t attributes;
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIDE_THREAD_INTERRUPT);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setsigmask_np(&attributes, &blocked);
    const int error = pthread_create(thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return -error;
}
