/* Finds the fiber that a thread is running. Runs in signal handlers: nothing here calls the C
 * library.
 *
 * A fiber is known by its native stack, and not by a thread's id, which may be stale after fork and
 * says nothing when Ruby's threads share the kernel's. */
#include "collector/runtime/ruby/objects.h"

enum {
    WORD = sizeof(uint64_t),
    STACK_WORDS_MAX = 1 << 30,
    UNKNOWN_STACK_BYTES = 8 << 20,
    LINKS_MAX = 1 << 14, /* in all the lists together */
    /* A hint is filed under the top of its thread's stack, and sought so far above a pointer. */
    HINT_SPAN_BYTES = 256 << 10,
    HINT_SPANS = 5,
};

static bool read_context(struct ruby_reader reader, uint64_t address, struct ruby_context *context)
{
    uint64_t words[RUBY_CONTEXT_BYTES / WORD];
    if (!ruby_may_be_address(address) || !ruby_read(reader, address, words, sizeof words))
        return false;
    const uint64_t stack = member_64(words, RUBY_CONTEXT_STACK);
    const uint64_t stack_words = member_64(words, RUBY_CONTEXT_STACK_WORDS);
    const uint64_t size = member_64(words, reader.layout->machine_stack + RUBY_MACHINE_STACK_SIZE);
    context->address = address;
    context->frame = member_64(words, RUBY_CONTEXT_FRAME);
    context->frames_limit = stack + stack_words * WORD;
    context->tag = member_64(words, RUBY_CONTEXT_TAG);
    context->thread = member_64(words, RUBY_CONTEXT_THREAD);
    context->stack_limit = member_64(words, reader.layout->machine_stack);
    context->stack_start = context->stack_limit - (size != 0 ? size : UNKNOWN_STACK_BYTES);
    return stack_words < STACK_WORDS_MAX && context->frame > stack &&
           context->frame < context->frames_limit &&
           (context->frames_limit - context->frame) % reader.layout->frame_bytes == 0;
}

static bool is_on_its_stack(const struct pprofd_trace *trace, const struct ruby_context *context)
{
    return trace->registers->sp >= context->stack_start &&
           trace->registers->sp < context->stack_limit;
}

/* ruby_current_ec is seldom exported, but no other of Ruby's few thread-local words leads to a
 * context. Returns its distance, or 0. */
static uint64_t search_locals(const struct ruby *ruby, struct ruby_reader reader)
{
    for (uint64_t offset = 0; offset + WORD <= ruby->load->locals_size; offset += WORD) {
        const uint64_t distance = ruby->load->locals_distance - offset;
        const uint64_t address = ruby_read_word(reader, reader.trace->thread - distance);
        struct ruby_context context;
        if (read_context(reader, address, &context) && is_on_its_stack(reader.trace, &context) &&
            ruby_read_word(reader, context.thread + ruby->layout->thread_context) == address)
            return distance;
    }
    return 0;
}

static enum pprofd_trace_result find_in_locals(const struct ruby *ruby, struct ruby_reader reader,
                                               struct ruby_context *context)
{
    uint64_t distance = atomic_load_explicit(&ruby->hints->context_distance, memory_order_relaxed);
    uint64_t address;
    if (distance == 0 && (distance = search_locals(ruby, reader)) != 0)
        atomic_store_explicit(&ruby->hints->context_distance, distance, memory_order_relaxed);
    if (!ruby_read(reader, reader.trace->thread - distance, &address, sizeof address))
        return PPROFD_TRACE_FAILURE;
    /* Every fiber has one frame that stands for nothing. */
    if (distance == 0 || !read_context(reader, address, context) ||
        context->frames_limit - context->frame == ruby->layout->frame_bytes)
        return PPROFD_TRACE_EMPTY;
    return is_on_its_stack(reader.trace, context) ? PPROFD_TRACE_SUCCESS : PPROFD_TRACE_FAILURE;
}

static _Atomic uint64_t *hint_at(const struct ruby *ruby, uint64_t stack_address)
{
    return &ruby->hints->threads[hash_word(stack_address / HINT_SPAN_BYTES) % RUBY_THREAD_HINTS];
}

enum thread_reading { THREAD_GONE, THREAD_OTHER, THREAD_WANTED };

static enum thread_reading read_thread(const struct ruby *ruby, struct ruby_reader reader,
                                       uint64_t thread, uint64_t *next,
                                       struct ruby_context *context)
{
    uint64_t words[8];
    if (!ruby_may_be_address(thread) || !ruby_read(reader, thread, words, sizeof words) ||
        member_64(words, RUBY_THREAD_VM) != ruby->load->vm)
        return THREAD_GONE;
    *next = words[0];
    if (!read_context(reader, member_64(words, ruby->layout->thread_context), context) ||
        context->thread != thread)
        return THREAD_OTHER;
    atomic_store_explicit(hint_at(ruby, context->stack_limit), thread, memory_order_relaxed);
    return is_on_its_stack(reader.trace, context) ? THREAD_WANTED : THREAD_OTHER;
}

static enum pprofd_trace_result find_in_lists(const struct ruby *ruby, struct ruby_reader reader,
                                              struct ruby_context *context)
{
    uint64_t thread, links = 0;
    for (uint64_t span = 0; span < HINT_SPANS; span++) {
        thread = atomic_load_explicit(
            hint_at(ruby, reader.trace->registers->sp + span * HINT_SPAN_BYTES),
            memory_order_relaxed);
        if (read_thread(ruby, reader, thread, &thread, context) == THREAD_WANTED)
            return PPROFD_TRACE_SUCCESS;
    }
    const uint64_t ractors = ruby->load->vm + RUBY_VM_RACTORS;
    for (uint64_t ractor = ruby_read_word(reader, ractors); ractor != ractors;
         ractor = ruby_read_word(reader, ractor)) {
        const uint64_t threads = ractor + ruby->load->threads_offset;
        if (links++ >= LINKS_MAX)
            return PPROFD_TRACE_FAILURE;
        for (thread = ruby_read_word(reader, threads); thread != threads; links++) {
            const enum thread_reading reading = read_thread(ruby, reader, thread, &thread, context);
            if (reading == THREAD_WANTED)
                return PPROFD_TRACE_SUCCESS;
            if (reading == THREAD_GONE || links >= LINKS_MAX)
                return PPROFD_TRACE_FAILURE;
        }
    }
    return PPROFD_TRACE_EMPTY;
}

enum pprofd_trace_result ruby_find_context(const struct ruby *ruby, struct ruby_reader reader,
                                           struct ruby_context *context)
{
    if (ruby->load->locals_size != 0 && reader.trace->thread != 0)
        return find_in_locals(ruby, reader, context);
    return ruby->load->vm != 0 ? find_in_lists(ruby, reader, context) : PPROFD_TRACE_EMPTY;
}
