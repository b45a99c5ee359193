/* A linked program that labels its work, and writes profiles to files. */
#include "tests/programs/commands.h"

#include <pprofd.h>
#include <semaphore.h>
#include <sys/wait.h>

static void label(const char *key, const char *value)
{
    CHECK(pprofd_label_set(key, value) == 0, "labelling %s", key);
}

NOINLINE static void search(void)
{
    spin(300);
}

NOINLINE static void checkout(void)
{
    spin(100);
}

NOINLINE static void between_requests(void)
{
    spin(100);
}

NOINLINE static void *serve(void *unused)
{
    label("tenant", "acme");
    const pprofd_labels outside = pprofd_labels_save();
    for (;;) {
        label("route", "/search");
        search();
        label("route", "/checkout");
        checkout();
        pprofd_labels_restore(outside);
        between_requests();
    }
    return unused;
}

NOINLINE static void *await_reply(void *unused)
{
    label("route", "/slow \"é\"\n=");
    pause();
    return unused;
}

static long start_threads(NO_ARGUMENT)
{
    spawn(serve, NULL);
    spawn(await_reply, NULL);
    return 0;
}

static long start_in_child(NO_ARGUMENT)
{
    label("role", "worker");
    const pid_t child = fork();
    if (child == 0)
        serve(NULL);
    return child;
}

static pthread_t forker;
static sem_t may_fork;

NOINLINE static void *await_fork(void *unused __attribute__((unused)))
{
    while (sem_wait(&may_fork) < 0)
        continue;
    label("role", "forker");
    const long child = fork();
    if (child == 0)
        for (;;)
            pause();
    return (void *)child;
}

static long start_forker(NO_ARGUMENT)
{
    sem_init(&may_fork, 0, 0);
    forker = spawn(await_fork, NULL);
    return 0;
}

static long release_forker(NO_ARGUMENT)
{
    sem_post(&may_fork);
    return (long)join(forker);
}

/* Returns how many values found room. */
static long flood(long count)
{
    long accepted = 0;
    for (long i = 0; i < count; i++) {
        char value[32];
        snprintf(value, sizeof value, "%ld", i);
        accepted += pprofd_label_set("request", value) == 0;
    }
    return accepted;
}

/* Allocates blocks of 100 bytes, each under a label that does not compress. */
NOINLINE static long scatter(long count)
{
    static void *volatile block;
    for (long i = 0; i < count; i++) {
        char value[64];
        for (size_t at = 0; at < sizeof value; at++)
            value[at] = at + 1 < sizeof value ? (char)('A' + random() % 58) : '\0';
        label("request", value);
        block = malloc(100);
    }
    return block != NULL;
}

static long start_on_port(long port)
{
    char address[32];
    snprintf(address, sizeof address, "%ld", port);
    return pprofd_start(&(struct pprofd_options){sizeof(struct pprofd_options), .listen = address});
}

static char **names;

static long write_profile(long index)
{
    const char *const name = names[2 * index];
    const int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    const int result = pprofd_write_profile(fd, name, (unsigned)atoi(names[2 * index + 1]));
    close(fd);
    return result;
}

static long write_in_child(long index)
{
    int status;
    if (fork() == 0)
        _exit((int)-write_profile(index));
    wait(&status);
    return -WEXITSTATUS(status);
}

static long write_nowhere(NO_ARGUMENT)
{
    return pprofd_write_profile(-1, "threads", 0);
}

static pthread_t writer;

static void *write_and_end(void *index)
{
    return (void *)write_profile((long)index);
}

static long write_on_a_thread(long index)
{
    writer = spawn(write_and_end, (void *)index);
    return 0;
}

/* Returns what the writer did. */
static long stop_and_join(NO_ARGUMENT)
{
    CHECK(pprofd_stop() == 0, "stopping");
    return (long)join(writer);
}

static long work(long milliseconds)
{
    burn((double)milliseconds / 1000);
    return 0;
}

static long stop(NO_ARGUMENT)
{
    return pprofd_stop();
}

/* The arguments are the profiles that can be written: a name and milliseconds for each. */
int main(int argc __attribute__((unused)), char **argv)
{
    static const struct command commands[] = {{"threads", start_threads},
                                              {"fork", start_in_child},
                                              {"forker", start_forker},
                                              {"fork_from_older_thread", release_forker},
                                              {"flood", flood},
                                              {"scatter", scatter},
                                              {"start", start_on_port},
                                              {"write", write_profile},
                                              {"write_in_child", write_in_child},
                                              {"write_nowhere", write_nowhere},
                                              {"write_on_a_thread", write_on_a_thread},
                                              {"work", work},
                                              {"stop", stop},
                                              {"stop_and_join", stop_and_join}};
    names = argv + 1;
    return obey(commands, COUNT(commands));
}
