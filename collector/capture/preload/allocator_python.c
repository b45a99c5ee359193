/* CPython carves small objects from arenas that it maps itself. This follows them with hooks, set
 * by PyMem_SetAllocator as tracemalloc's are. A large object goes on to malloc, and counts there.
 *
 * Each initialization may set Python's allocators afresh, so the hooks are put in when it goes on
 * to make its main lock, the GIL, which it does before it makes any object.
 *
 * A few of Python's functions tell which allocator is in use by comparing pointers. Those are
 * wrapped, so that they answer as they do with no hooks. */
#include "collector/capture/preload/allocator.h"
#include "collector/capture/preload/allocator_libraries.h"
#include "collector/capture/preload/redirect.h"
#include "collector/runtime/built_ins.h"

#include <pthread.h>
#include <string.h>

enum {
    OLDEST_VERSION = 0x030b,
    NEWEST_VERSION = 0x030e,
    METHOD_WITHOUT_ARGUMENTS = 4,
    SMALL_OBJECT_BYTES_MAX = 512,
};

/* PyMemAllocatorDomain. The raw domain is malloc's. */
enum domain { DOMAIN_MEMORY = 1, DOMAIN_OBJECT, DOMAIN_LIMIT };

/* PyMemAllocatorEx */
struct python_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*reallocate)(void *context, void *block, size_t size);
    void (*release)(void *context, void *block);
};

/* The context of Python's debug hooks. Ours go beneath those, which must be able to find themselves
 * on top. */
struct debug_context {
    char domain;
    struct python_allocator beneath;
};

typedef void *python_function(void *self, void *arguments);

/* PyMethodDef */
struct python_method {
    const char *name;
    python_function *function;
    int flags;
    const char *documentation;
};

/* The one interpreter that is followed. It is written as it is loaded and initialized, when no
 * other thread runs it. */
static struct {
    const void *dynamic;
    struct segments segments;
    uintptr_t runtime, runtime_size;
    int (*is_initialized)(void);
    void (*get_allocator)(enum domain domain, struct python_allocator *allocator);
    void (*set_allocator)(enum domain domain, struct python_allocator *allocator);
    const char *(*allocator_name)(void);
    python_function *print_statistics, *statistics_method, *count_method;
    const char *hooked_name; /* null until the hooks have been put in */
    struct python_allocator
        *in_debug[DOMAIN_LIMIT]; /* where they are, if beneath the debug hooks */
    struct python_allocator next[DOMAIN_LIMIT];
} python;

/* A small object never goes on to malloc, so it is counted first. As with a free, the common path
 * is then a test and a jump. */
#define DEFINE_HOOKS(name, domain)                                                                 \
    __attribute__((noinline)) static void *name##_large(void *context, size_t size)                \
    {                                                                                              \
        const struct allocation before = allocation_begin();                                       \
        return allocation_end(before, python.next[domain].allocate(context, size), size);          \
    }                                                                                              \
    __attribute__((noinline)) static void *name##_sampled(void *context, size_t size)              \
    {                                                                                              \
        void *const block = python.next[domain].allocate(context, size);                           \
        pprofd_private_sample_block((uintptr_t)block, size, __builtin_return_address(0));          \
        return block;                                                                              \
    }                                                                                              \
    static void *name##_malloc(void *context, size_t size)                                         \
    {                                                                                              \
        if (UNLIKELY(size > SMALL_OBJECT_BYTES_MAX))                                               \
            return name##_large(context, size);                                                    \
        return heap_count(size) ? name##_sampled(context, size)                                    \
                                : python.next[domain].allocate(context, size);                     \
    }                                                                                              \
    static void *name##_calloc(void *context, size_t count, size_t size)                           \
    {                                                                                              \
        const struct allocation before = allocation_begin();                                       \
        void *const block = python.next[domain].allocate_zeroed(context, count, size);             \
        return allocation_end(before, block, count * size);                                        \
    }                                                                                              \
    static void *name##_realloc(void *context, void *block, size_t size)                           \
    {                                                                                              \
        const live_ticket ticket = reallocation_begin(block);                                      \
        const struct allocation before = allocation_begin();                                       \
        void *const moved = python.next[domain].reallocate(context, block, size);                  \
        reallocation_end(ticket, (uintptr_t)block, !moved);                                        \
        return allocation_end(before, moved, size);                                                \
    }                                                                                              \
    __attribute__((noinline)) static void name##_forget_and_free(void *context, void *block)       \
    {                                                                                              \
        allocation_forget(block);                                                                  \
        python.next[domain].release(context, block);                                               \
    }                                                                                              \
    static void name##_free(void *context, void *block)                                            \
    {                                                                                              \
        if (heap_may_hold((uintptr_t)block))                                                       \
            name##_forget_and_free(context, block);                                                \
        else                                                                                       \
            python.next[domain].release(context, block);                                           \
    }

DEFINE_HOOKS(python_memory, DOMAIN_MEMORY)
DEFINE_HOOKS(python_object, DOMAIN_OBJECT)

static const struct python_allocator hooks[DOMAIN_LIMIT] = {
    [DOMAIN_MEMORY] = {NULL, python_memory_malloc, python_memory_calloc, python_memory_realloc,
                       python_memory_free},
    [DOMAIN_OBJECT] = {NULL, python_object_malloc, python_object_calloc, python_object_realloc,
                       python_object_free},
};

/* What is in our hooks' place. Something else is, while tracemalloc runs. */
static struct python_allocator get_allocator(enum domain domain)
{
    struct python_allocator allocator;
    if (python.in_debug[domain])
        return *python.in_debug[domain];
    python.get_allocator(domain, &allocator);
    return allocator;
}

static void set_allocator(enum domain domain, struct python_allocator allocator)
{
    if (python.in_debug[domain])
        *python.in_debug[domain] = allocator;
    else
        python.set_allocator(domain, &allocator);
}

static bool replace_object_malloc(void *(*from)(void *, size_t), void *(*to)(void *, size_t))
{
    struct python_allocator allocator = get_allocator(DOMAIN_OBJECT);
    if (allocator.allocate != from)
        return false;
    allocator.allocate = to;
    set_allocator(DOMAIN_OBJECT, allocator);
    return true;
}

/* Python compares only this one pointer, so frees are seen throughout. */
static void *call_without_hook(python_function *function, void *self, void *arguments)
{
    void *(*const own)(void *, size_t) = python.next[DOMAIN_OBJECT].allocate;
    const bool was_hooked = replace_object_malloc(python_object_malloc, own);
    void *const result = function(self, arguments);
    if (was_hooked)
        replace_object_malloc(own, python_object_malloc);
    return result;
}

/* _PyObject_DebugMallocStats */
static void *print_statistics(void *file, void *unused)
{
    return call_without_hook(python.print_statistics, file, unused);
}

/* sys._debugmallocstats */
static void *statistics_method(void *self, void *arguments)
{
    return call_without_hook(python.statistics_method, self, arguments);
}

/* sys.getallocatedblocks */
static void *count_method(void *self, void *arguments)
{
    return python.hooked_name && name_begins_with(python.hooked_name, "mimalloc")
               ? call_without_hook(python.count_method, self, arguments)
               : python.count_method(self, arguments);
}

static bool is_on_top(enum domain domain)
{
    struct python_allocator top;
    python.get_allocator(domain, &top);
    const struct python_allocator *const beneath = python.in_debug[domain];
    if (!beneath)
        return top.allocate == hooks[domain].allocate;
    return (uintptr_t)top.context + offsetof(struct debug_context, beneath) == (uintptr_t)beneath &&
           beneath->allocate == hooks[domain].allocate;
}

/* _PyMem_GetCurrentAllocatorName, which gives null if there are any hooks. */
static const char *allocator_name(void)
{
    const char *const name = python.allocator_name();
    return !name && is_on_top(DOMAIN_MEMORY) && is_on_top(DOMAIN_OBJECT) ? python.hooked_name
                                                                         : name;
}

static bool has_flags(uintptr_t address, uint32_t flags)
{
    const ElfW(Phdr) *const segment = segments_find(&python.segments, PT_LOAD, address);
    return segment && (segment->p_flags & flags) == flags;
}

static bool is_method(const struct python_method *method, const char *name)
{
    return method->flags == METHOD_WITHOUT_ARGUMENTS &&
           has_flags((uintptr_t)method->function, PF_X) &&
           has_flags((uintptr_t)method->name, PF_R) &&
           has_flags((uintptr_t)method->name + strlen(name), PF_R) && name_is(method->name, name);
}

/* The table of sys's functions is not exported, so it is looked for among the variables. */
static struct python_method *find_method(const char *name)
{
    const struct segments *const segments = &python.segments;
    for (size_t i = 0; i < segments->count; i++) {
        const ElfW(Phdr) *const segment = &segments->headers[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        const uintptr_t start = segments->base + segment->p_vaddr;
        for (uintptr_t place = ROUND_UP(start, sizeof place);
             place + sizeof(struct python_method) <= start + segment->p_filesz;
             place += sizeof place)
            if (is_method((const void *)place, name) &&
                !segments_find(segments, PT_GNU_RELRO, place))
                return (struct python_method *)place;
    }
    return NULL;
}

static bool wrap_method(const char *name, python_function *wrapper, python_function **wrapped)
{
    struct python_method *const method = *wrapped ? NULL : find_method(name);
    if (method) {
        *wrapped = method->function;
        method->function = wrapper;
    }
    return *wrapped != NULL;
}

static void hook_domain(enum domain domain, bool is_debug)
{
    struct python_allocator top, ours = hooks[domain];
    python.get_allocator(domain, &top);
    python.in_debug[domain] = is_debug ? &((struct debug_context *)top.context)->beneath : NULL;
    python.next[domain] = get_allocator(domain);
    ours.context = python.next[domain].context;
    set_allocator(domain, ours);
}

/* Only Python's own allocators are hooked, which have names. One with none is the host's, or leads
 * to our hooks already. False if objects may be missing from the profile. */
static bool hook(void)
{
    const char *const name = python.allocator_name();
    if (!name)
        return python.hooked_name != NULL;
    if (name_begins_with(name, "malloc"))
        return true;
    /* With this variable, Python prints statistics from places that cannot be wrapped. */
    const char *const prints = getenv("PYTHONMALLOCSTATS");
    if ((prints && prints[0]) ||
        !wrap_method("_debugmallocstats", statistics_method, &python.statistics_method) ||
        (name_begins_with(name, "mimalloc") &&
         !wrap_method("getallocatedblocks", count_method, &python.count_method)))
        return false;
    python.hooked_name = name;
    hook_domain(DOMAIN_MEMORY, strstr(name, "_debug") != NULL);
    hook_domain(DOMAIN_OBJECT, strstr(name, "_debug") != NULL);
    return true;
}

/* The main interpreter's lock is a part of _PyRuntime. */
static int python_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
    if ((uintptr_t)condition - python.runtime < python.runtime_size && !python.is_initialized() &&
        !hook())
        pprofd_private_heap_unfollowed(UNFOLLOWED_PYTHON);
    return pthread_cond_init(condition, attributes);
}

static bool follows_another(const struct link_map *map)
{
    for (const struct link_map *other = _r_debug.r_map; other; other = other->l_next)
        if (other != map && python.dynamic && other->l_ld == python.dynamic)
            return true;
    return false;
}

static bool find_functions(const struct link_map *map)
{
    const struct loaded library = loaded_from(map);
    const unsigned long *const version = (const void *)loaded_address(&library, "Py_Version");
    const ElfW(Sym) *const runtime = loaded_find(&library, "_PyRuntime", 0);
    if (!version || *version >> 16 < OLDEST_VERSION || *version >> 16 > NEWEST_VERSION || !runtime)
        return false;
    python = (__typeof__(python)){
        .dynamic = map->l_ld,
        .segments = segments_of(map),
        .runtime = library.base + runtime->st_value,
        .runtime_size = runtime->st_size,
        .is_initialized = (void *)loaded_address(&library, "Py_IsInitialized"),
        .get_allocator = (void *)loaded_address(&library, "PyMem_GetAllocator"),
        .set_allocator = (void *)loaded_address(&library, "PyMem_SetAllocator"),
        .allocator_name = (void *)loaded_address(&library, "_PyMem_GetCurrentAllocatorName"),
        .print_statistics = (void *)loaded_address(&library, "_PyObject_DebugMallocStats")};
    /* A program that names a library's variable may have been given the copy that is in use. */
    const struct loaded program = loaded_from(_r_debug.r_map);
    if (!loaded_find(&program, "PyMem_SetAllocator", 0) && loaded_find(&program, "_PyRuntime", 0))
        python.runtime = loaded_address(&program, "_PyRuntime");
    return python.is_initialized && python.get_allocator && python.allocator_name &&
           python.print_statistics;
}

void allocator_follow_python(const struct link_map *map)
{
    const struct loaded library = loaded_from(map);
    if (!loaded_address(&library, "PyMem_SetAllocator"))
        return;
    if (!IS_PROVEN(BUILT_IN_CPYTHON) || follows_another(map) || !find_functions(map) ||
        !redirect_import(map, "pthread_cond_init", (uintptr_t)python_cond_init)) {
        pprofd_private_heap_unfollowed(UNFOLLOWED_PYTHON);
        return;
    }
    const struct redirection list[] = {
        {(uintptr_t)python.allocator_name, (uintptr_t)allocator_name},
        {(uintptr_t)python.print_statistics, (uintptr_t)print_statistics}};
    const struct redirections redirections = {list, COUNT_OF(list)};
    redirect_definitions(map, redirections);
    for (const struct link_map *user = _r_debug.r_map; user; user = user->l_next)
        redirect_references(user, redirections);
}
