/* The gatherer's way of reading a channel. The process may write anything there, at any moment, so
 * each function copies what it reads and then checks the copy. */
#pragma once

#include "collector/channel/channel.h"
#include "collector/channel/code_notice.h"

/* A record whose parts are all there, and whose numbers are all in range. */
struct checked_record {
    struct record header;
    const uint64_t *addresses;
    const struct traces *traces;    /* or null; only its first `total` frames are there */
    const uint64_t *stack_pointers; /* or null */
    const struct unfinished *rest;  /* or null */
    const uint8_t *bytes;           /* of the copies in `rest`, end to end */
};

/* Takes a ring's oldest record, which then points into `copy`. Returns its length in words, 0 if
 * there is none, or -EBADMSG. */
int channel_read_record(const struct ring *ring, uint64_t copy[RECORD_WORDS_MAX],
                        struct checked_record *record);

/* The same for a code notice, whose name is ended by NUL. */
int channel_read_notice(struct channel *channel, union code_notice_copy *copy);

/* What a slot says of its thread. */
struct thread_details {
    uint64_t stack_low;
    uint64_t stack_high; /* 0 if the bounds are not known */
    uint64_t start_address;
    uint64_t handle;
    uint32_t labels;
    bool foreign;
    char name[THREAD_NAME_MAX];
};

void channel_read_thread(const struct thread_slot *slot, struct thread_details *details);

/* Writes a set's "key=value\n" lines: none for set 0, or for one that makes no sense. */
void channel_read_labels(const struct channel *channel, uint32_t set,
                         char text[LABEL_SET_BYTES_MAX]);

/* Takes a total, and leaves it zero. One that is out of range counts as nothing. */
struct weight channel_take_weight(struct shared_weight *total);
int64_t channel_take_ns(_Atomic int64_t *total_ns);

/* False if the program has no tracer with that number. */
bool channel_read_tracer(const struct channel *channel, size_t number, char name[TRACER_NAME_MAX],
                         uint32_t *flags);
/* What the program answered to a tracer_call. False if it makes no sense. */
bool channel_read_traces(const struct channel *channel, struct traces *traces);
bool channel_read_description(const struct channel *channel, struct pprofd_frame_info *info);

/* The stack of a backtrace_call. False if it makes no sense. */
bool channel_read_backtrace(const struct channel *channel, struct unfinished *stack,
                            uint8_t bytes[STACK_COPY_BYTES_MAX]);

/* False if no block is there, or it changed meanwhile. */
bool channel_read_block(const struct mirrored_block *mirrored, struct live_block *block);
