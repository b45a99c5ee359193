/* For sanitizer builds: works on two threads, and then, given an argument, makes mistakes. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static char *volatile block;
static volatile int shared = INT_MAX;

static void *work(void *mistaken)
{
    for (int i = 0; i < 300000; i++) {
        void *volatile const brief = malloc(100);
        free(brief);
    }
    if (mistaken)
        shared++;
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, arguments[1]);
    work(arguments[1]);
    pthread_join(thread, NULL);
    block = malloc(1234);
    if (count == 1)
        free(block);
    block = NULL;
    puts("done");
    return fflush(stdout);
}
