/* Reaches allocators in ways that pass interposed functions by. PLUGIN names a library that has
 * plugin_keep, plugin_release and perhaps others. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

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
        {"finds_mimalloc", finds_mimalloc},
    };
    return obey(commands, COUNT(commands));
}
