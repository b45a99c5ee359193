#include "collector/runtime/cpython/thread_names.h"

#include "collector/base/clock.h"
#include "collector/base/time_budget.h"
#include "collector/runtime/runtime.h"

#include <ctype.h>
#include <string.h>

enum {
    INTERPRETERS_MAX = 256,
    KNOWN_MAX = 1 << 14,
    /* A server may start a numbered thread for each request. After so many, numbers are left out.
     */
    NUMBERED_NAMES_MAX = 1024,
    READ_INTERVAL_NS = SECOND_NS,
    READ_TIME_DIVISOR = 500,
    READ_BURST_NS = 10 * MILLISECOND_NS,
    READ_NS_MAX = 500 * MILLISECOND_NS, /* the process chooses how many threads and attributes */
    KEPT_NS = 2 * SECOND_NS,            /* samples are read after their thread has ended */
};

struct known_thread {
    pid_t tid;
    bool is_plain; /* it came after NUMBERED_NAMES_MAX */
    int64_t seen_ns;
    char name[RUNTIME_THREAD_NAME_MAX]; /* empty if it has none */
};

static size_t count_known(const struct python_thread_names *names)
{
    return BUFFER_COUNT(&names->known, struct known_thread);
}

/* Where it is, or would go. */
static size_t place_of(const struct python_thread_names *names, pid_t tid)
{
    const struct known_thread *const known = names->known.data;
    size_t low = 0, high = count_known(names);
    while (low < high)
        if (known[(low + high) / 2].tid < tid)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    return low;
}

static struct known_thread *find(const struct python_thread_names *names, pid_t tid)
{
    struct known_thread *const known = names->known.data;
    const size_t place = place_of(names, tid);
    return place < count_known(names) && known[place].tid == tid ? &known[place] : NULL;
}

/* Null if there is no room. */
static struct known_thread *enter(struct python_thread_names *names, pid_t tid)
{
    const size_t place = place_of(names, tid), count = count_known(names);
    struct known_thread *thread = find(names, tid);
    if (!thread && count < KNOWN_MAX && buffer_extend(&names->known, sizeof *thread)) {
        thread = (struct known_thread *)names->known.data + place;
        memmove(thread + 1, thread, (count - place) * sizeof *thread);
        *thread =
            (struct known_thread){tid, .is_plain = names->names_given++ >= NUMBERED_NAMES_MAX};
    }
    if (thread)
        thread->seen_ns = names->read_ns;
    return thread;
}

static void forget_ended(struct python_thread_names *names)
{
    struct known_thread *const known = names->known.data;
    size_t kept = 0;
    for (size_t i = 0; i < count_known(names); i++)
        if (names->read_ns - known[i].seen_ns < KEPT_NS)
            known[kept++] = known[i];
    names->known.size = kept * sizeof *known;
}

static void replace_numbers(char *name)
{
    char *to = name;
    bool in_number = false;
    for (const char *from = name; *from; from++) {
        const bool is_digit = isdigit((unsigned char)*from);
        if (!is_digit || !in_number)
            *to++ = (char)(is_digit ? 'N' : *from);
        in_number = is_digit;
    }
    *to = '\0';
}

/* The main interpreter is the last in the list. */
static uint64_t find_active(struct python_thread_names *names, const struct cpython *python,
                            struct python_reader *reader)
{
    uint64_t main = 0,
             next = python_read_word(reader, python->runtime + python->lists.first_interpreter);
    for (int i = 0; next != 0 && i < INTERPRETERS_MAX; i++) {
        main = next;
        next = python_read_word(reader, main + python->lists.next_interpreter);
    }
    const size_t count =
        python_read_items(reader, python_read_word(reader, main + python->modules), &names->items);
    const uint64_t module =
        count != names->modules_seen ? python_find_item(reader, &names->items, "threading") : 0;
    names->modules_seen = module ? 0 : count;
    if (!module)
        return 0;
    python_read_items(
        reader,
        python_read_word(reader, cpython_object(python->layout, module) + PYTHON_MODULE_DICT),
        &names->items);
    return python_find_item(reader, &names->items, "_active");
}

static void read_thread(struct python_thread_names *names, struct python_reader *reader,
                        uint64_t object)
{
    char name[RUNTIME_THREAD_NAME_MAX];
    python_read_attributes(reader, object, &names->attributes);
    const pid_t tid = (pid_t)python_read_small_integer(
        reader, python_find_item(reader, &names->attributes, "_native_id"));
    if (tid <= 0 || cpython_read_string(reader->layout, &reader->process.trace,
                                        python_find_item(reader, &names->attributes, "_name"), name,
                                        sizeof name) < 0)
        return;
    struct known_thread *const thread = enter(names, tid);
    if (!thread)
        return;
    if (thread->is_plain)
        replace_numbers(name);
    /* The program's own name says more. */
    if (strcmp(name, "MainThread") == 0)
        name[0] = '\0';
    memcpy(thread->name, name, strlen(name) + 1);
}

static void read_all(struct python_thread_names *names, const struct cpython *python,
                     struct process_memory memory)
{
    struct python_reader reader = python_reader_make(python->layout, memory);
    if (!names->active)
        names->active = find_active(names, python, &reader);
    const size_t count =
        names->active ? python_read_items(&reader, names->active, &names->items) : 0;
    const struct python_item *const items = names->items.data;
    struct time_budget budget = time_budget_begin(READ_NS_MAX);
    for (size_t i = 0; i < count && time_budget_allows(&budget); i++)
        if (items[i].value)
            read_thread(names, &reader, items[i].value);
    /* It always has the main thread, unless the interpreter has been finalized. */
    if (count == 0)
        names->active = 0;
    forget_ended(names);
}

const char *python_name_thread(struct python_thread_names *names, const struct cpython *python,
                               struct process_memory memory, pid_t tid)
{
    const struct known_thread *thread = find(names, tid);
    const int64_t now_ns = monotonic_ns();
    if ((!thread || now_ns - names->read_ns > READ_INTERVAL_NS) &&
        names->paid_ns < now_ns + (int64_t)READ_BURST_NS * READ_TIME_DIVISOR) {
        const int64_t began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        names->read_ns = now_ns;
        read_all(names, python, memory);
        names->paid_ns = MAXIMUM(names->paid_ns, now_ns) +
                         (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns) * READ_TIME_DIVISOR;
        thread = find(names, tid) ? find(names, tid) : enter(names, tid);
    }
    return thread && thread->name[0] ? thread->name : NULL;
}

void python_thread_names_free(struct python_thread_names *names)
{
    buffer_free(&names->known);
    buffer_free(&names->items);
    buffer_free(&names->attributes);
    *names = (struct python_thread_names){0};
}
