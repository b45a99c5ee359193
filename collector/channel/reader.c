#include "collector/channel/reader.h"

#include "collector/channel/untrusted.h"

#include <errno.h>
#include <string.h>

enum { WORD = sizeof(uint64_t) };

/* The words of a copy that have not been used yet. */
struct words {
    const uint64_t *next;
    size_t left;
};

/* Null if there are not that many. */
static const void *take_words(struct words *words, size_t count)
{
    if (count > words->left)
        return NULL;
    words->left -= count;
    words->next += count;
    return words->next - count;
}

static bool is_value(int64_t value)
{
    return value >= 0 && value < VALUE_MAX;
}

static bool header_is_sound(const struct record *header)
{
    const bool has_values = header->kind != PROFILE_THREADS;
    return header->kind <= RECORD_THREAD_ROOT && header->end <= RECORD_UNFINISHED &&
           (header->leaf == MARKER_NONE || header->leaf == MARKER_UNSAMPLED) &&
           header->count <= STACK_FRAMES_MAX &&
           (header->slot < THREADS_MAX || header->slot == NO_SLOT) &&
           (!has_values || (is_value(header->values[0]) && is_value(header->values[1])));
}

/* Looks at all but the frames. */
static bool traces_are_sound(const struct traces *traces)
{
    uint64_t total = 0;
    for (size_t i = 0; i < TRACERS_MAX; i++) {
        if (traces->results[i] > TRACE_NOT_RUN)
            return false;
        total += traces->counts[i];
    }
    return traces->total == total && total <= TRACED_FRAMES_MAX;
}

/* The size of its copies together, or SIZE_MAX. */
static size_t copied_bytes(const struct unfinished *rest)
{
    size_t total = 0;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        if (rest->copies[i].size % WORD != 0 ||
            rest->copies[i].start > UINT64_MAX - rest->copies[i].size)
            return SIZE_MAX;
        total += rest->copies[i].size;
    }
    return total <= STACK_COPY_BYTES_MAX ? total : SIZE_MAX;
}

static bool take_traces(struct words *words, struct checked_record *record)
{
    enum { HEAD_WORDS = offsetof(struct traces, frames) / WORD };
    record->traces = take_words(words, HEAD_WORDS);
    if (!record->traces || !traces_are_sound(record->traces) ||
        !take_words(words, traces_words(record->traces) - HEAD_WORDS))
        return false;
    return record->traces->total == 0 ||
           (record->stack_pointers = take_words(words, record->header.count));
}

static bool check_record(struct words words, struct checked_record *record)
{
    const struct record *const header = take_words(&words, sizeof *header / WORD);
    if (!header || !header_is_sound(header))
        return false;
    *record = (struct checked_record){.header = *header};
    ((char *)record->header.name)[THREAD_NAME_MAX - 1] = '\0';
    if (!(record->addresses = take_words(&words, header->count)) ||
        (header->traced && !take_traces(&words, record)))
        return false;
    if (header->end == RECORD_UNFINISHED &&
        (!(record->rest = take_words(&words, sizeof *record->rest / WORD)) ||
         !(record->bytes = take_words(&words, copied_bytes(record->rest) / WORD))))
        return false;
    return words.left == 0;
}

int channel_read_record(const struct ring *ring, uint64_t copy[RECORD_WORDS_MAX],
                        struct checked_record *record)
{
    const int count = ring_take(ring, copy, RECORD_WORDS_MAX);
    return count <= 0 || check_record((struct words){copy, (size_t)count}, record) ? count
                                                                                   : -EBADMSG;
}

int channel_read_notice(struct channel *channel, union code_notice_copy *copy)
{
    const struct ring ring = channel_notice_ring(channel);
    const int count = ring_take(&ring, copy->words, COUNT_OF(copy->words));
    if (count <= 0)
        return count;
    if ((size_t)count * WORD <= sizeof copy->notice || !is_value(copy->notice.time_ns >> 10))
        return -EBADMSG;
    ((char *)copy->words)[(size_t)count * WORD - 1] = '\0';
    return count;
}

void channel_read_thread(const struct thread_slot *slot, struct thread_details *details)
{
    details->stack_high = atomic_load_explicit(&slot->stack_high, memory_order_acquire);
    details->stack_low = slot->stack_low;
    details->start_address = slot->start_address;
    details->handle = slot->handle;
    details->labels = atomic_load_explicit(&slot->labels, memory_order_acquire);
    details->foreign = slot->foreign != 0;
    uint64_t name[COUNT_OF(slot->name)];
    for (size_t i = 0; i < COUNT_OF(name); i++)
        name[i] = atomic_load_explicit(&slot->name[i], memory_order_relaxed);
    memcpy(details->name, name, sizeof details->name);
    details->name[THREAD_NAME_MAX - 1] = '\0';
}

void channel_read_labels(const struct channel *channel, uint32_t set,
                         char text[LABEL_SET_BYTES_MAX])
{
    enum { PIECE_BYTES_MAX = 128 };
    const size_t offset =
        set > 0 && set < LABEL_SETS_MAX
            ? atomic_load_explicit(&channel->label_offsets[set], memory_order_acquire)
            : 0;
    const size_t room = offset > 0 && offset < LABEL_TEXT_BYTES
                            ? MINIMUM(LABEL_TEXT_BYTES - offset, (size_t)LABEL_SET_BYTES_MAX)
                            : 0;
    for (size_t done = 0, size; done < room; done += size) {
        size = MINIMUM(room - done, (size_t)PIECE_BYTES_MAX);
        untrusted_copy(text + done, channel->label_text + offset + done, size);
        if (!memchr(text + done, '\0', size))
            continue;
        if (label_text_is_sound(text))
            return;
        break;
    }
    text[0] = '\0';
}

int64_t channel_take_ns(_Atomic int64_t *total_ns)
{
    /* Looking first keeps the line from being taken from its writer for nothing. */
    const int64_t taken = atomic_load_explicit(total_ns, memory_order_relaxed) != 0
                              ? atomic_exchange(total_ns, 0)
                              : 0;
    return is_value(taken) ? taken : 0;
}

struct weight channel_take_weight(struct shared_weight *total)
{
    const int64_t count = channel_take_ns(&total->count);
    return (struct weight){count, channel_take_ns(&total->amount)};
}

bool channel_read_tracer(const struct channel *channel, size_t number, char name[TRACER_NAME_MAX],
                         uint32_t *flags)
{
    const struct channel_tracer *const tracer = &channel->tracers[number];
    if (!atomic_load_explicit(&tracer->present, memory_order_acquire))
        return false;
    untrusted_copy(name, tracer->name, TRACER_NAME_MAX);
    untrusted_copy(flags, &tracer->flags, sizeof *flags);
    name[TRACER_NAME_MAX - 1] = '\0';
    return true;
}

bool channel_read_traces(const struct channel *channel, struct traces *traces)
{
    const struct traces *const given = &channel->tracer_call.traces;
    untrusted_copy(traces, given, offsetof(struct traces, frames));
    if (!traces_are_sound(traces))
        return false;
    untrusted_copy(traces->frames, given->frames, traces->total * sizeof traces->frames[0]);
    return true;
}

bool channel_read_description(const struct channel *channel, struct pprofd_frame_info *info)
{
    int32_t result;
    untrusted_copy(&result, &channel->tracer_call.result, sizeof result);
    untrusted_copy(info, &channel->tracer_call.info, sizeof *info);
    info->size = sizeof *info;
    info->name[sizeof info->name - 1] = info->file[sizeof info->file - 1] = '\0';
    return result >= 0;
}

bool channel_read_backtrace(const struct channel *channel, struct unfinished *stack,
                            uint8_t bytes[STACK_COPY_BYTES_MAX])
{
    untrusted_copy(stack, &channel->backtrace_call.stack, sizeof *stack);
    const size_t size = copied_bytes(stack);
    if (size != SIZE_MAX)
        untrusted_copy(bytes, channel->backtrace_call.bytes, size);
    return size != SIZE_MAX;
}

bool channel_read_block(const struct mirrored_block *mirrored, struct live_block *block)
{
    const uint64_t state = atomic_load_explicit(&mirrored->state, memory_order_acquire);
    block->uses = (uint32_t)(state >> 32);
    block->state = (uint32_t)state;
    block->weight.count = atomic_load_explicit(&mirrored->count, memory_order_acquire);
    block->weight.amount = atomic_load_explicit(&mirrored->bytes, memory_order_acquire);
    block->epoch = atomic_load_explicit(&mirrored->epoch, memory_order_acquire);
    return block->uses != 0 && block->state != BLOCK_NONE && block->state < BLOCK_STATE_COUNT &&
           is_value(block->weight.amount) &&
           atomic_load_explicit(&mirrored->state, memory_order_relaxed) == state;
}
