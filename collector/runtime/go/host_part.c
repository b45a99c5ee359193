/* Lists the stacks of a thread that runs Go, for a sample that the gatherer is to finish. */
#include "collector/runtime/go/runtime.h"

#include "collector/runtime/go/stacks.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern const char _cgo_topofstack[] __attribute__((weak, visibility("default")));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

enum {
    WORD = sizeof(uint64_t),
    G_WORDS = 16,
    UNKNOWN_DEPTH_BYTES = 64 << 10,
};

/* The start of a g. */
struct goroutine {
    uint64_t low;
    uint64_t high;
    uint64_t m;
    uint64_t saved_sp; /* stale while it runs */
};

static bool find_linked(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *load)
{
    symbols[0] = (uintptr_t)_cgo_topofstack;
    return symbols[0] &&
           go_stacks_identify((struct process_memory){.tid = gettid()}, symbols[0], load);
}

static uint64_t read_word(const struct sampled_thread *thread, uint64_t address)
{
    uint64_t word;
    return thread->fetch(thread->context, address, &word, WORD) == WORD ? word : 0;
}

static bool read_goroutine(const struct go_load *go, const struct sampled_thread *thread,
                           uint64_t address, struct goroutine *goroutine)
{
    uint64_t words[G_WORDS];
    const size_t m_index = go->m_offset / WORD;
    if (address == 0 || m_index + 1 >= G_WORDS ||
        thread->fetch(thread->context, address, words, sizeof words) != sizeof words)
        return false;
    *goroutine = (struct goroutine){words[0], words[1], words[m_index], words[m_index + 1]};
    return goroutine->low < goroutine->high;
}

static bool holds(const struct goroutine *goroutine, uint64_t address)
{
    return address >= goroutine->low && address < goroutine->high;
}

/* Nothing says how deep a goroutine is while its thread is in the vDSO or a signal handler. */
static struct pprofd_range part_in_use(const struct goroutine *goroutine, uint64_t sp,
                                       bool is_saved)
{
    const uint64_t size = goroutine->high - goroutine->low;
    const uint64_t start = holds(goroutine, sp) ? sp
                           : is_saved && holds(goroutine, goroutine->saved_sp)
                               ? goroutine->saved_sp
                               : goroutine->high - MINIMUM(size, (uint64_t)UNKNOWN_DEPTH_BYTES);
    return (struct pprofd_range){start, goroutine->high - start};
}

static size_t list_stacks(const struct runtime_load *load, const struct sampled_thread *thread,
                          struct pprofd_range stacks[RUNTIME_STACKS_MAX])
{
    const struct go_load *const go = (const struct go_load *)load->bytes;
    struct goroutine running, own, system;
    const uint64_t running_at =
        read_word(thread, (uintptr_t)__builtin_thread_pointer() + (uint64_t)go->g_offset);
    if (!read_goroutine(go, thread, running_at, &running))
        return 0;
    const uint64_t own_at = read_word(thread, running.m + go->own_offset);
    const uint64_t system_at = read_word(thread, running.m);
    if (!read_goroutine(go, thread, own_at, &own) ||
        !read_goroutine(go, thread, system_at, &system))
        return 0;
    stacks[0] = (struct pprofd_range){own_at, 2 * WORD};
    stacks[1] = part_in_use(&own, thread->sp, running_at == system_at);
    stacks[2] = part_in_use(&system, thread->sp, true);
    return 3;
}

const struct host_part go_host_part = {.find_linked = find_linked, .list_stacks = list_stacks};
