/* The native methods of Workload.java. They need so little of JNI that its header is not used. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Places in the table of functions, which the JNI specification fixes. */
enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_LONG_METHOD = 132 };

typedef void (*const *const *environment)(void);
typedef void *get_method(environment, void *class, const char *name, const char *signature);
typedef int64_t call_long(environment, void *class, void *method, ...);

static volatile uint64_t sink;
static void *volatile block;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void native_spin(void)
{
    for (int i = 0; i < 200000; i++)
        sink += i;
}

static void *contend(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&mutex);
        usleep(20000);
        pthread_mutex_unlock(&mutex);
        usleep(200000);
    }
    return unused;
}

__attribute__((constructor)) static void start_contender(void)
{
    pthread_t thread;
    if (getenv("CONTEND"))
        pthread_create(&thread, NULL, contend, NULL);
}

int64_t Java_example_Workload_inNative(environment env, void *class, int rounds);
void Java_example_Workload_sleepInNative(void);

int64_t Java_example_Workload_inNative(environment env, void *class, int rounds)
{
    void *const method =
        ((get_method *)(*env)[GET_STATIC_METHOD_ID])(env, class, "calledBack", "(J)J");
    int64_t value = 0;
    native_spin();
    pthread_mutex_lock(&mutex);
    block = malloc(1 << 20);
    free(block);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < rounds; i++)
        value = ((call_long *)(*env)[CALL_STATIC_LONG_METHOD])(env, class, method, value);
    return value;
}

/* Neither this nor syscall saves the interpreter's frame pointer. */
void Java_example_Workload_sleepInNative(void)
{
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}
