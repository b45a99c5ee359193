/* Reaches allocators in ways that pass interposed functions by. PLUGIN names a library that has
 * plugin_keep, plugin_release and perhaps others. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { FORM = 1024 };
enum way { DEEP, DEEP_LAZY, NAMESPACE, PLAIN };

void *__libc_malloc(size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static void *plugin;
static void *volatile kept[4];

static long load(long way)
{
    const char *const name = getenv("PLUGIN");
    plugin = way == NAMESPACE ? dlmopen(LM_ID_NEWLM, name, RTLD_LAZY)
                              : dlopen(name, (way == DEEP_LAZY ? RTLD_LAZY : RTLD_NOW) |
                                                 (way == PLAIN ? 0 : RTLD_DEEPBIND));
    CHECK(plugin, "%s", dlerror());
    return 0;
}

static long unload(NO_ARGUMENT)
{
    return dlclose(plugin);
}

static long call(const char *name, const void *argument)
{
    long (*const function)(const void *) = dlsym(plugin, name);
    CHECK(function, "%s", dlerror());
    return function(argument);
}

static long keep(NO_ARGUMENT)
{
    return call("plugin_keep", NULL);
}

static long release(NO_ARGUMENT)
{
    return call("plugin_release", NULL);
}

static long identify(NO_ARGUMENT)
{
    return call("plugin_identify", NULL);
}

NOINLINE static long give_away(NO_ARGUMENT)
{
    call("plugin_free", malloc(FORM));
    call("plugin_delete", malloc(FORM));
    return 2L * FORM;
}

static void *from_libc(const char *name)
{
    return dlsym(dlopen(LIBC_SO, RTLD_NOW), name);
}

NOINLINE static long by_other_names(NO_ARGUMENT)
{
    void *(*const allocate)(size_t) = from_libc("malloc");
    void *(*const allocate_zeroed)(size_t, size_t) = from_libc("__libc_calloc");
    void (*const release_block)(void *) = from_libc("free");
    CHECK(allocate == dlsym(RTLD_DEFAULT, "malloc"), "malloc has two addresses");
    release_block(malloc(FORM));
    __libc_free(malloc(FORM));
    kept[0] = allocate(FORM);
    kept[1] = allocate_zeroed(2, FORM / 2);
    kept[2] = __libc_malloc(FORM);
    kept[3] = __libc_realloc(malloc(FORM), FORM);
    return COUNT(kept);
}

NOINLINE static long keep_sizes(long count)
{
    for (long i = 0; i < count; i++) {
        kept[0] = malloc(FORM / 16);
        kept[1] = malloc(FORM);
    }
    return count * (FORM / 16 + FORM);
}

static long map_memory(long size)
{
    void *const pages =
        mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 1, (size_t)size);
    return size;
}

/* The filter allows everything. */
static long confine(NO_ARGUMENT)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
}

static void *forbid_writable_pages(void *unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_WRITE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    (void)unused;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (void *)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                           &(struct sock_fprog){COUNT(steps), steps});
}

static long confine_from_another_thread(NO_ARGUMENT)
{
    return (long)join(spawn(forbid_writable_pages, NULL));
}

static pthread_barrier_t has_failed;

static void *load_unseen(void *unused)
{
    __typeof__(&dlmopen) const open_namespace = from_libc("dlmopen");
    (void)unused;
    pthread_barrier_wait(&has_failed);
    return open_namespace(LM_ID_NEWLM, getenv("PLUGIN"), RTLD_LAZY);
}

/* The plugin needs a library that is the FIFO, so its thread holds the dynamic linker's lock until
 * this one closes that. */
static long allocate_during_a_load(NO_ARGUMENT)
{
    pthread_barrier_init(&has_failed, NULL, 2);
    const pthread_t loader = spawn(load_unseen, NULL);
    CHECK(!dlmopen(LM_ID_NEWLM, "/missing.so", RTLD_LAZY), "it is there");
    pthread_barrier_wait(&has_failed);
    const int fifo = open(getenv("FIFO"), O_WRONLY);
    kept[0] = calloc(1, FORM);
    CHECK(close(fifo) == 0, "%m");
    return (long)join(loader);
}

static long finds_mimalloc(NO_ARGUMENT)
{
    return dlsym(RTLD_DEFAULT, "mi_malloc") != NULL;
}

int main(void)
{
    const struct command commands[] = {
        {"load", load},
        {"unload", unload},
        {"keep", keep},
        {"release", release},
        {"identify", identify},
        {"give_away", give_away},
        {"by_other_names", by_other_names},
        {"keep_sizes", keep_sizes},
        {"map_memory", map_memory},
        {"confine", confine},
        {"confine_from_another_thread", confine_from_another_thread},
        {"allocate_during_a_load", allocate_during_a_load},
        {"finds_mimalloc", finds_mimalloc},
    };
    return obey(commands, COUNT(commands));
}
