/* Finds a thread's state in CPython's lists, whether or not it holds the GIL. Runs in signal
 * handlers: nothing here calls the C library.
 *
 * Each step along a list may be a system call, so what is found is kept as a hint. A hint is one
 * word, and is checked before it is believed, so threads may race for them with relaxed order. */
#include "collector/runtime/cpython/cpython.h"

enum {
    INTERPRETERS_MAX = 256,
    STATES_MAX = 1 << 14, /* in all of them */
    /* A new state is listed before its thread claims it, so a search that finds no Python running
     * is believed only when it has been repeated, and only for so many traces. */
    IDLE_SEARCHES = 2,
    IDLE_TRACES = 64,
};

static struct cpython_hint *hint_of(struct cpython_hints *hints, uint64_t tid)
{
    return &hints->by_tid[tid % PYTHON_HINTS];
}

struct state {
    uint64_t next;
    uint64_t interpreter;
    uint64_t tid;
    uint64_t top; /* 0 if it runs nothing */
    bool wanted;
};

struct search {
    uint64_t top;
    uint32_t passed; /* states */
    uint32_t wanted; /* those of them that are the thread's */
};

static bool read_word(struct pprofd_trace *trace, uint64_t address, uint64_t *word)
{
    return trace->read(trace, address, word, sizeof *word) == 0;
}

/* Before 3.13 the thread's id is not renewed by fork, though its handle stays true. */
static bool read_state(const struct cpython_layout *layout, struct pprofd_trace *trace,
                       uint64_t address, struct state *state)
{
    uint64_t words[PYTHON_THREAD_BYTES / sizeof(uint64_t)];
    if (trace->read(trace, address, words, sizeof words) < 0)
        return false;
    state->next = member_64(words, PYTHON_THREAD_NEXT);
    state->interpreter = member_64(words, PYTHON_THREAD_INTERPRETER);
    state->tid = member_64(words, layout->thread.tid);
    state->top = member_64(words, layout->thread.top);
    state->wanted =
        state->tid == (uint64_t)trace->tid ||
        (trace->thread != 0 && member_64(words, layout->thread.handle) == trace->thread);
    /* The root C frame, which runs nothing, is within the state itself. */
    if (layout->c_frame.previous && state->top - address < PYTHON_THREAD_BYTES_MAX)
        state->top = 0;
    return true;
}

static bool count_states_made(const struct cpython *python, struct pprofd_trace *trace,
                              uint64_t *hash)
{
    uint64_t interpreter, made;
    if (!read_word(trace, python->runtime + python->lists.first_interpreter, &interpreter))
        return false;
    *hash = (uint64_t)trace->tid;
    for (int i = 0; interpreter != 0 && i < INTERPRETERS_MAX; i++) {
        if (!read_word(trace, interpreter + python->lists.first_thread - sizeof made, &made) ||
            !read_word(trace, interpreter + python->lists.next_interpreter, &interpreter))
            return false;
        *hash = hash_word(*hash) + made;
    }
    return true;
}

/* Stops at a state of the thread's that is running something. Notes the others that it passes.
 * One that has just been freed, or is not yet filled in, would end the list early. */
static bool search_interpreter(const struct cpython *python, struct pprofd_trace *trace,
                               uint64_t interpreter, struct search *search)
{
    struct state state;
    if (!read_word(trace, interpreter + python->lists.first_thread, &state.next))
        return false;
    while (state.next != 0 && search->top == 0) {
        const uint64_t address = state.next;
        if (search->passed++ == STATES_MAX || !read_state(python->layout, trace, address, &state) ||
            state.interpreter != interpreter)
            return false;
        if (state.wanted || state.top != 0)
            atomic_store_explicit(
                &hint_of(python->hints, state.wanted ? (uint64_t)trace->tid : state.tid)->state,
                address, memory_order_relaxed);
        search->wanted += state.wanted;
        search->top = state.wanted ? state.top : 0;
    }
    return true;
}

static bool search_all(const struct cpython *python, struct pprofd_trace *trace,
                       struct search *search)
{
    uint64_t interpreter;
    if (!read_word(trace, python->runtime + python->lists.first_interpreter, &interpreter))
        return false;
    for (int i = 0; interpreter != 0 && search->top == 0; i++)
        if (i == INTERPRETERS_MAX || !search_interpreter(python, trace, interpreter, search) ||
            !read_word(trace, interpreter + python->lists.next_interpreter, &interpreter))
            return false;
    return true;
}

bool cpython_find_top(const struct cpython *python, struct pprofd_trace *trace, uint64_t *top)
{
    struct cpython_hint *const hint = hint_of(python->hints, (uint64_t)trace->tid);
    const uint64_t hinted = atomic_load_explicit(&hint->state, memory_order_relaxed);
    struct state state;
    const bool readable = hinted != 0 && read_state(python->layout, trace, hinted, &state);
    *top = readable && state.wanted ? state.top : 0;
    uint64_t made;
    if (*top != 0 || !count_states_made(python, trace, &made))
        return *top != 0;

    const uint64_t fresh = hash_word(hash_word(made) ^ hinted);
    const uint64_t counted = atomic_load_explicit(&hint->idle, memory_order_relaxed) - fresh;
    const uint64_t idle = counted < IDLE_TRACES ? counted : 0;
    struct search search = {0};
    if (idle < IDLE_SEARCHES && !search_all(python, trace, &search))
        return false;
    *top = search.top;
    /* The hint watches only one of the states of a thread that serves several interpreters. */
    atomic_store_explicit(&hint->idle, search.top != 0 || search.wanted > 1 ? 0 : fresh + idle + 1,
                          memory_order_relaxed);
    return true;
}

void cpython_forget_thread(struct cpython_hints *hints, pid_t tid)
{
    struct cpython_hint *const hint = hint_of(hints, (uint64_t)tid);
    atomic_store_explicit(&hint->state, 0, memory_order_relaxed);
    atomic_store_explicit(&hint->idle, 0, memory_order_relaxed);
}
