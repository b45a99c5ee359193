/* A library to link without the C library, so that its references have no symbol versions. */
#include <errno.h>
#include <pthread.h>

int use_condition(void);
int use_condition(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition;
    return pthread_cond_init(&condition, NULL) == 0 && pthread_mutex_lock(&mutex) == 0 &&
           pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0}) == ETIMEDOUT &&
           pthread_cond_signal(&condition) == 0 && pthread_cond_broadcast(&condition) == 0 &&
           pthread_cond_destroy(&condition) == 0;
}
