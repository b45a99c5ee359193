/* A host with things of its own under names that the profiler and its libraries also use. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <sys/wait.h>

#define NEVER_CALLED(name)                                                                         \
    void name(void);                                                                               \
    void name(void)                                                                                \
    {                                                                                              \
        fail(__FILE__, __LINE__, "the profiler called the host's " #name);                         \
    }

NEVER_CALLED(crc32)
NEVER_CALLED(connect)
NEVER_CALLED(deflate)
NEVER_CALLED(epoll_ctl)
NEVER_CALLED(listen)
NEVER_CALLED(socket)
NEVER_CALLED(elf_version)
NEVER_CALLED(json_object)
NEVER_CALLED(MHD_start_daemon)
NEVER_CALLED(_Ux86_64_init_remote)
NEVER_CALLED(_Uaarch64_init_remote)

static NOINLINE long host_work(long milliseconds)
{
    return burn((double)milliseconds / 1000) > 0;
}

static long call_plugin(NO_ARGUMENT)
{
    void *const plugin = dlopen("./plugin.so", RTLD_NOW);
    CHECK(plugin, "%s", dlerror());
    return ((long (*)(void))dlsym(plugin, "plugin_answer"))();
}

static long heap_bytes(NO_ARGUMENT)
{
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

/* As servers do to set their title. */
static long overwrite_environment(NO_ARGUMENT)
{
    for (char **entry = environ; *entry; entry++)
        *entry = (char *)1;
    static char *none[1];
    environ = none;
    return 0;
}

/* The libraries' destructors run in each child. Gives how many ended well. */
static long fork_children(long count)
{
    long ended = 0;
    for (int status; count-- > 0; ended += wait(&status) > 0 && status == 0)
        if (fork() == 0)
            exit(0);
    return ended;
}

static long leave_to_child(NO_ARGUMENT)
{
    if (fork() != 0)
        exit(0);
    return 0;
}

static void *private_symbol(const char *name)
{
    void *const library = dlmopen(1, "libc.so.6", RTLD_NOW | RTLD_NOLOAD);
    struct link_map *map;
    CHECK(library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0, "%s", dlerror());
    while (map->l_prev)
        map = map->l_prev;
    void *const first = dlmopen(1, map->l_name, RTLD_NOW | RTLD_NOLOAD);
    void *const found = dlsym(first, name);
    return found ? found : dlsym(library, name);
}

/* Uses keys as a library in the profiler's namespace would. Gives how many of the host's kept
 * their values. */
static long share_keys(NO_ARGUMENT)
{
    __typeof__(pthread_key_create) *const create = private_symbol("pthread_key_create");
    __typeof__(pthread_setspecific) *const set = private_symbol("pthread_setspecific");
    static pthread_key_t ours[8], theirs;
    for (int i = 0; i < COUNT(ours); i++)
        CHECK(!pthread_key_create(&ours[i], NULL) && !pthread_setspecific(ours[i], ours), "no key");
    for (int i = 0; i < 2 * COUNT(ours); i++)
        CHECK(!create(&theirs, NULL) && !set(theirs, &theirs), "no private key");
    long kept = 0;
    for (int i = 0; i < COUNT(ours); i++)
        kept += pthread_getspecific(ours[i]) == ours;
    return kept;
}

static long address_of_read(NO_ARGUMENT)
{
    return (long)dlsym(dlopen("libc.so.6", RTLD_NOW), "read");
}

/* Many blocks, since a stale copy of a pointer can hide one. */
static long leak(long size)
{
    static void *volatile block;
    for (volatile int i = 0; i < 20; i++)
        block = malloc((size_t)size);
    block = NULL;
    return block == NULL;
}

int main(void)
{
    static const struct command commands[] = {
        {"work", host_work},
        {"call_plugin", call_plugin},
        {"heap_bytes", heap_bytes},
        {"overwrite_environment", overwrite_environment},
        {"fork_children", fork_children},
        {"leave_to_child", leave_to_child},
        {"share_keys", share_keys},
        {"address_of_read", address_of_read},
        {"leak", leak},
    };
    return obey(commands, COUNT(commands));
}
