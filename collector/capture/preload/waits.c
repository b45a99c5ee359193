#include "collector/capture/preload/waits.h"
#include "collector/base/public.h"

#include "collector/capture/backtrace.h"
#include "collector/capture/freeze.h"
#include "collector/capture/labels.h"
#include "collector/capture/preload/state.h"
#include "collector/capture/reports.h"

#include <fcntl.h>

static _Atomic bool has_started;
static struct label_sets sets LARGE_VARIABLE;

static THREAD_LOCAL struct {
    uint32_t labels;
    struct trace_span span;
    struct thread *slot; /* for a thread that is older than the profiler, or that no wrapper saw */
} own;

static struct thread *own_slot(void)
{
    if (LIKELY(this_thread.slot))
        return this_thread.slot;
    if (!own.slot && profiled_freely() && registry_channel(&library.registry))
        own.slot = thread_find(&library.registry, gettid());
    return own.slot;
}

static void carry(uint32_t labels)
{
    own.labels = labels;
    struct thread *const slot = has_started ? own_slot() : NULL;
    if (slot)
        labels_carry(slot, &sets, labels);
}

static void carry_span(void)
{
    struct thread *const thread = has_started ? own_slot() : NULL;
    if (thread && registry_channel(thread->registry))
        slot_set_span(thread->slot, &own.span);
}

/* The caller has been given a slot of its own, or the one that it had was its parent's. */
static void change_slot(void)
{
    own.slot = NULL;
    carry(own.labels);
    carry_span();
}

void waits_started(void)
{
    /* Later than fork.c's handlers, so a child has its slot by then. */
    if (!atomic_exchange(&has_started, true))
        pthread_atfork(NULL, NULL, change_slot);
    change_slot();
}

void waits_thread_created(const void *caller)
{
    if (has_started && profiled())
        reports_thread_created(&library.registry, own_slot(), caller);
}

int pprofd_label_set(const char *key, const char *value)
{
    uint32_t labels = own.labels;
    const int error = label_sets_change(&sets, &labels, key, value);
    carry(labels);
    return error;
}

pprofd_labels pprofd_labels_save(void)
{
    return own.labels;
}

int pprofd_labels_restore(pprofd_labels labels)
{
    if (labels != 0 && label_sets_text(&sets, labels) == sets.text)
        return -EINVAL;
    carry(labels);
    return 0;
}

int pprofd_span_set(const uint8_t *trace_id, const uint8_t *span_id)
{
    struct trace_span span = {0};
    if (trace_id && span_id) {
        __builtin_memcpy(span.trace_id, trace_id, TRACE_ID_BYTES);
        __builtin_memcpy(span.span_id, span_id, SPAN_ID_BYTES);
    }
    own.span = span;
    carry_span();
    return !trace_id == !span_id && span_has_trace_id(&span) == span_has_span_id(&span) ? 0
                                                                                        : -EINVAL;
}

static int check_caller(void)
{
    return !profiled() || !registry_channel(&library.registry) ? -ENOTCONN
           : is_confined()                                     ? -EPERM
                                                               : 0;
}

int pprofd_freeze(int thread_id, struct pprofd_registers *registers)
{
    if (registers && registers->size < sizeof *registers)
        return -EINVAL;
    struct registers frozen;
    struct thread *thread;
    int error = check_caller();
    if (error == 0)
        error = freeze_thread(&library.registry, thread_id, &frozen, &thread);
    if (error < 0 || !registers)
        return error;
    registers->pc = plain_address(frozen.values[REGISTER_PC]);
    registers->sp = frozen.values[REGISTER_SP];
    registers->fp = frozen.values[REGISTER_FP];
    for (size_t i = 0; i < COUNT_OF(registers->general); i++)
        registers->general[i] = i < REGISTER_COUNT && i != REGISTER_PC ? frozen.values[i] : 0;
    return 0;
}

/* It must work after the profiler has stopped, too. */
int pprofd_thaw(int thread_id)
{
    return !has_started    ? -ENOTCONN
           : is_confined() ? -EPERM
                           : freeze_thaw(&library.registry, thread_id);
}

int pprofd_backtrace(int thread_id, void **addresses, int capacity)
{
    QUIETLY;
    const int error = addresses && capacity > 0 ? check_caller() : -EINVAL;
    return error < 0 ? error : backtrace_take(&library.registry, thread_id, addresses, capacity);
}

int pprofd_write_profile(int fd, const char *name, unsigned milliseconds)
{
    QUIETLY;
    const int error = name ? check_caller() : -EINVAL;
    if (error < 0)
        return error;
    const int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return -EBADF;
    return library.agent->write_profile(fd, name, milliseconds);
}
