/* Writes debug=2: every thread with its state and stack, after any deadlocks among them. */
#include "proto/formats.h"
#include "proto/labels.h"

#include <errno.h>
#include <inttypes.h>

/* The values of a PROFILE_THREADS sample. */
enum { VALUE_CPU_NS = 1, VALUE_OWNER = 2, VALUE_MUTEX = 3 };

struct thread {
    uint64_t id;
    const struct snapshot_sample *sample;
    struct thread *owner;           /* of the mutex that it awaits, if that thread is listed */
    const struct thread *walk_from; /* the first thread whose chain of owners led here */
    bool deadlocked;
};

static int compare_ids(const void *left, const void *right)
{
    const uint64_t a = ((const struct thread *)left)->id;
    const uint64_t b = ((const struct thread *)right)->id;
    return (a > b) - (a < b);
}

/* Processes in different pid namespaces may use the same ids. */
static int compare_ids_and_pids(const void *left, const void *right)
{
    const int32_t a = ((const struct thread *)left)->sample->pid;
    const int32_t b = ((const struct thread *)right)->sample->pid;
    const int order = compare_ids(left, right);
    return order != 0 ? order : (a > b) - (a < b);
}

static void list_threads(const struct snapshot *snapshot, struct thread *threads, size_t count)
{
    const struct snapshot_sample *const samples = snapshot->samples.data;
    for (size_t i = 0; i < count; i++)
        threads[i] = (struct thread){.id = samples[i].key, .sample = &samples[i]};
    qsort(threads, count, sizeof *threads, compare_ids_and_pids);
    for (size_t i = 0; i < count; i++) {
        const struct thread wanted = {.id = (uint64_t)threads[i].sample->values[VALUE_OWNER],
                                      .sample = threads[i].sample};
        if (wanted.id == 0)
            continue;
        threads[i].owner = bsearch(&wanted, threads, count, sizeof *threads, compare_ids_and_pids);
        if (!threads[i].owner)
            threads[i].owner = bsearch(&wanted, threads, count, sizeof *threads, compare_ids);
    }
}

static void write_thread_name(const struct snapshot *snapshot, const struct thread *thread,
                              struct output *output)
{
    output_format(output, "thread %" PRIu64 " \"", thread->id);
    output_name(output, snapshot_text(snapshot, thread->sample->thread), TEXT_LINE);
    output_string(output, "\"");
}

static void write_wait(const struct snapshot *snapshot, const struct thread *thread,
                       struct output *output)
{
    const int64_t *const values = thread->sample->values;
    output_format(output, "waits for mutex 0x%" PRIx64, (uint64_t)values[VALUE_MUTEX]);
    if (thread->owner) {
        output_string(output, ", held by ");
        write_thread_name(snapshot, thread->owner, output);
    } else if (values[VALUE_OWNER] != 0) {
        output_format(output, ", held by thread %" PRId64 ", which has ended or is not listed",
                      values[VALUE_OWNER]);
    }
    output_string(output, "\n");
}

static void write_cycle(const struct snapshot *snapshot, struct thread *first,
                        struct output *output)
{
    size_t length = 0;
    for (struct thread *thread = first; !thread->deadlocked; thread = thread->owner) {
        thread->deadlocked = true;
        length++;
    }
    output_format(output, "\ndeadlock: a cycle of %zu thread%s\n", length, length == 1 ? "" : "s");
    for (const struct thread *thread = first; length-- > 0; thread = thread->owner) {
        output_string(output, "\t");
        write_thread_name(snapshot, thread, output);
        output_string(output, " ");
        write_wait(snapshot, thread, output);
    }
}

/* A thread awaits at most one other, so a chain that meets itself has found a cycle. */
static void write_deadlocks(const struct snapshot *snapshot, struct thread *threads, size_t count,
                            struct output *output)
{
    for (size_t i = 0; i < count; i++) {
        struct thread *thread = &threads[i];
        for (; thread && !thread->walk_from; thread = thread->owner)
            thread->walk_from = &threads[i];
        if (thread && thread->walk_from == &threads[i])
            write_cycle(snapshot, thread, output);
    }
}

static bool is_state(const struct label *label)
{
    return label->key_size == strlen("state") && memcmp(label->key, "state", label->key_size) == 0;
}

static void write_thread(const struct names *names, const struct thread *thread,
                         struct output *output)
{
    const struct snapshot *const snapshot = names->snapshot;
    const struct snapshot_sample *const sample = thread->sample;
    struct label label;
    output_string(output, "\n");
    write_thread_name(snapshot, thread, output);
    for (const char *rest = snapshot_text(snapshot, sample->labels); label_next(&rest, &label);) {
        if (!is_state(&label))
            continue;
        output_string(output, " [");
        output_text(output, label.value, label.value_size, TEXT_LINE);
        output_string(output, thread->deadlocked ? ", deadlocked]" : "]");
    }
    output_format(output, ", pid %" PRId32 ", CPU time ", sample->pid);
    output_seconds(output, (uint64_t)MAXIMUM(sample->values[VALUE_CPU_NS], 0), 3);
    output_string(output, " s\n");
    for (const char *rest = snapshot_text(snapshot, sample->labels); label_next(&rest, &label);) {
        if (is_state(&label))
            continue;
        output_string(output, "label ");
        output_text(output, label.key, label.key_size, TEXT_LINE);
        output_string(output, "=");
        output_text(output, label.value, label.value_size, TEXT_LINE);
        output_string(output, "\n");
    }
    if (sample->values[VALUE_OWNER] != 0 || sample->values[VALUE_MUTEX] != 0)
        write_wait(snapshot, thread, output);
    write_stack_lines(names, sample->node, "", output);
}

void write_thread_dump(const struct names *names, struct output *output)
{
    const struct snapshot *const snapshot = names->snapshot;
    const size_t count = BUFFER_COUNT(&snapshot->samples, struct snapshot_sample);
    CLEANUP(buffer_free) struct buffer storage = {0};
    struct thread *const threads = buffer_extend(&storage, count * sizeof *threads);
    if (!threads) {
        output->error = -ENOMEM;
        return;
    }
    list_threads(snapshot, threads, count);
    output_format(output, "%zu thread%s\n", count, count == 1 ? "" : "s");
    write_comment_lines(snapshot, output);
    write_deadlocks(snapshot, threads, count, output);
    for (size_t i = 0; i < count; i++)
        write_thread(names, &threads[i], output);
}
