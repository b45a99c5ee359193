#include "collector/runtime/hotspot/reuse.h"

#include <string.h>

enum {
    CLOCK_LAG_NS = 10 * MILLISECOND_NS, /* of a sample's time, which is from the coarse clock */
    /* Stubs and redefined methods are freed uncounted, though never soon after they have run. */
    RECHECK_NS = SECOND_NS,
    PERF_COUNTERS_MAX = 2048,
};

/* In every collector, number 0 is for the young generation, which unloads nothing. */
static void take_counter(struct reuse *reuse, const char *name, uint64_t address)
{
    if (strcmp(name, "java.cls.unloadedClasses") == 0)
        reuse->unloaded_classes = address;
    else if (strcmp(name, "sun.gc.collector.1.invocations") == 0)
        reuse->collectors[0] = address;
    else if (strcmp(name, "sun.gc.collector.2.invocations") == 0)
        reuse->collectors[1] = address;
}

static void search_counters(struct reuse *reuse, const struct vm *vm)
{
    struct vm_object object;
    const uint64_t prologue = vm_pointer(vm, 0, PERF_PROLOGUE);
    if (!prologue || !vm_object_read(&object, vm, prologue) ||
        !vm_object_get(&object, PERF_ACCESSIBLE, 1))
        return;
    reuse->has_searched = true;
    const uint64_t limit = prologue + vm_object_get(&object, PERF_USED, 4);
    uint64_t entry = prologue + vm_object_get(&object, PERF_FIRST_ENTRY, 4);
    for (int i = 0; i < PERF_COUNTERS_MAX && entry < limit && vm_object_read(&object, vm, entry);
         i++) {
        const uint64_t name = vm_object_get(&object, PERF_ENTRY_NAME, 4);
        if (name < object.size && memchr(object.bytes + name, '\0', object.size - name))
            take_counter(reuse, (const char *)object.bytes + name,
                         entry + vm_object_get(&object, PERF_ENTRY_DATA, 4));
        entry += vm_object_get(&object, PERF_ENTRY_LENGTH, 4);
    }
}

/* A count that cannot be read has a new value each time. */
static uint64_t read_count(const struct vm *vm, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return address && vm_read(vm, address, &value, size) ? value : (uint64_t)monotonic_ns();
}

static uint64_t count_collections(const struct reuse *reuse, const struct vm *vm)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(reuse->collectors); i++)
        sum += reuse->collectors[i] ? read_count(vm, reuse->collectors[i], 8) : 0;
    if (reuse->collectors[0] || reuse->collectors[1])
        return sum;
    const uint64_t heap = read_count(vm, vm->fields[VM_HEAP], 8);
    return heap ? read_count(vm, heap + vm->fields[HEAP_COLLECTIONS], 4) : 0;
}

static void watch(struct watched_count *count, uint64_t value, int64_t now_ns)
{
    if (value != count->value)
        *count = (struct watched_count){value, now_ns,
                                        value == count->value + 1 ? count->quiet_ns : now_ns};
}

void reuse_read_counts(struct reuse *reuse, const struct vm *vm)
{
    if (!reuse->has_searched)
        search_counters(reuse, vm);
    reuse->read_ns = monotonic_ns();
    const uint64_t collections = count_collections(reuse, vm);
    const uint64_t classes =
        reuse->unloaded_classes ? read_count(vm, reuse->unloaded_classes, 8) : collections;
    const uint64_t sweeps = vm_has_sweeper(vm) ? read_count(vm, vm->sweeps, 8) : 0;
    const int64_t now_ns = monotonic_ns();
    watch(&reuse->collections, collections, now_ns);
    watch(&reuse->classes, classes, now_ns);
    watch(&reuse->sweeps, sweeps, now_ns);
}

void reuse_begin_sample(struct reuse *reuse, const struct vm *vm, int64_t time_ns, bool is_asleep)
{
    reuse->is_asleep = is_asleep;
    reuse->earliest_ns = time_ns;
    reuse->latest_ns = is_asleep ? time_ns : MINIMUM(time_ns + CLOCK_LAG_NS, monotonic_ns());
    if (reuse->read_ns < reuse->latest_ns)
        reuse_read_counts(reuse, vm);
}

bool tenure_is_current(const struct tenure *tenure, const struct reuse *reuse, int64_t quiet_ns)
{
    return tenure->checked_ns >= reuse->latest_ns ||
           (tenure->alive_ns >= quiet_ns && reuse->latest_ns - tenure->checked_ns < RECHECK_NS);
}

bool tenure_had_begun(const struct tenure *tenure, const struct reuse *reuse)
{
    return reuse->is_asleep || tenure->from_ns <= reuse->earliest_ns;
}

void tenure_note_alive(struct tenure *tenure, const struct reuse *reuse)
{
    tenure->alive_ns = MAXIMUM(tenure->alive_ns, reuse->earliest_ns);
}
