/* Walks a fiber's frames. Runs in signal handlers: nothing here calls the C library.
 *
 * From each frame two chains of pointers are followed: one to the method that it is in, and unless
 * it is that method's own frame, one to its code. All frames take each step together. */
#include "collector/runtime/ruby/code.h"

#include "collector/runtime/tracers.h"

enum {
    WORD = sizeof(uint64_t),
    BATCH_FRAMES = 64,
    STEPS_MAX = 64,        /* a block takes one for each that it is nested in */
    FRAMES_MAX = 4096,     /* with those that are not shown */
    ENVIRONMENT_WORDS = 3, /* the method, the enclosing environment and the flags, in that order */
    ENCLOSING_TAG_MASK = 3,
};

enum step { STEP_ENVIRONMENT, STEP_METHOD, STEP_DEFINITION, STEP_ISEQ, STEP_BODY, STEP_DONE };

static const uint8_t step_bytes[] = {
    [STEP_ENVIRONMENT] = ENVIRONMENT_WORDS * WORD, [STEP_METHOD] = RUBY_METHOD_BYTES,
    [STEP_DEFINITION] = RUBY_DEFINITION_BYTES,     [STEP_ISEQ] = RUBY_ISEQ_BODY + WORD,
    [STEP_BODY] = RUBY_BODY_LOCATION_END,
};

struct chain {
    enum step step;
    uint64_t address;
    const void *bytes;
};

struct frame {
    struct ruby_place place;
    struct chain to_method;
    struct chain to_code;
    uint64_t owner;
    uint32_t flags; /* 0 until they have been read */
    bool is_lost;
};

struct work {
    struct batch batch;
    struct frame frames[BATCH_FRAMES];
};

_Static_assert(sizeof(struct work) <= TRACE_SCRATCH_BYTES, "it is kept there");
_Static_assert((RUBY_DEFINITION_BYTES + RUBY_BODY_LOCATION_END) / WORD * BATCH_FRAMES <=
                       BATCH_WORDS &&
                   2 * BATCH_FRAMES <= BATCH_RANGES,
               "a step of both chains of every frame fits in one batch");

struct ruby_walk {
    const struct ruby *ruby;
    struct ruby_reader reader;
    bool follows_rescue;
    enum pprofd_trace_result result;
};

static void go(struct chain *chain, enum step step, uint64_t address)
{
    chain->step = step;
    chain->address = address;
}

static uint32_t kind_of(const struct frame *frame)
{
    return frame->flags & RUBY_KIND_MASK;
}

/* A file's frame with no pc is only there to load a C extension. */
static bool has_own_code(const struct frame *frame)
{
    const uint32_t kind = kind_of(frame);
    return kind == RUBY_KIND_BLOCK || kind == RUBY_KIND_CLASS || kind == RUBY_KIND_EVAL ||
           kind == RUBY_KIND_RESCUE || (kind == RUBY_KIND_TOP && frame->place.pc_words != 0);
}

static bool is_method(const struct frame *frame)
{
    return kind_of(frame) == RUBY_KIND_METHOD || kind_of(frame) == RUBY_KIND_C_METHOD;
}

static void go_to_environment(struct frame *frame, uint64_t pointer)
{
    go(&frame->to_method, STEP_ENVIRONMENT, pointer - (uint64_t)(ENVIRONMENT_WORDS - 1) * WORD);
}

static void take_environment(struct frame *frame, const uint64_t words[ENVIRONMENT_WORDS])
{
    if (frame->flags == 0) {
        frame->flags = (uint32_t)words[2];
        if (has_own_code(frame))
            go(&frame->to_code, STEP_ISEQ, frame->place.iseq);
        else
            frame->place.iseq = 0;
        if (kind_of(frame) == RUBY_KIND_C_METHOD) /* YJIT leaves an earlier frame's there */
            frame->place.pc_words = 0;
    }
    frame->is_lost |= words[2] == 0;
    frame->to_method.step = STEP_DONE;
    if (frame->is_lost || !(is_method(frame) || has_own_code(frame)))
        return;
    if (!(words[2] & RUBY_ENVIRONMENT_IS_OUTERMOST))
        go_to_environment(frame, words[1] & ~(uint64_t)ENCLOSING_TAG_MASK);
    else if (words[0] != 0)
        go(&frame->to_method, STEP_METHOD, words[0]);
}

static void take_method(struct frame *frame, const void *object)
{
    struct chain *const chain = &frame->to_method;
    if (ruby_is_internal(object, RUBY_INTERNAL_METHOD)) {
        frame->place.method = chain->address;
        frame->owner = member_64(object, RUBY_METHOD_OWNER);
        go(chain, STEP_DEFINITION, member_64(object, RUBY_METHOD_DEFINITION));
    } else if (ruby_is_internal(object, RUBY_INTERNAL_SPECIALS)) {
        const uint64_t method = member_64(object, RUBY_SPECIALS_METHOD);
        go(chain, method != 0 ? STEP_METHOD : STEP_DONE, method);
    } else {
        /* Outside a method there is a lexical scope instead. */
        frame->is_lost |= (member_64(object, 0) & RUBY_TYPE_MASK) != RUBY_TYPE_INTERNAL;
        chain->step = STEP_DONE;
    }
}

static void take_step(struct ruby_reader reader, struct frame *frame, struct chain *chain)
{
    const void *const bytes = chain->bytes;
    switch (chain->step) {
    case STEP_ENVIRONMENT:
        take_environment(frame, bytes);
        break;
    case STEP_METHOD:
        take_method(frame, bytes);
        break;
    case STEP_DEFINITION:
        frame->place.fingerprint += ruby_method_fingerprint(frame->owner, bytes);
        chain->step = STEP_DONE;
        break;
    case STEP_ISEQ:
        frame->is_lost |= !ruby_is_internal(bytes, RUBY_INTERNAL_ISEQ);
        go(chain, frame->is_lost ? STEP_DONE : STEP_BODY, member_64(bytes, RUBY_ISEQ_BODY));
        break;
    case STEP_BODY:
        frame->place.fingerprint += ruby_code_fingerprint(reader, bytes);
        chain->step = STEP_DONE;
        if (member_32(bytes, RUBY_BODY_TYPE) == RUBY_CODE_MAIN)
            frame->to_method.step = STEP_DONE;
        break;
    case STEP_DONE:
        break;
    }
}

/* Goes on at once through what was read ahead. Returns whether it then waits for the batch. */
static bool ask(struct ruby_reader reader, struct batch *batch, struct frame *frame,
                struct chain *chain)
{
    for (int i = 0; i < STEPS_MAX && chain->step != STEP_DONE && chain->address % WORD == 0; i++) {
        chain->bytes = tracers_find_ahead(reader.trace, chain->address, step_bytes[chain->step]);
        if (!chain->bytes)
            break;
        take_step(reader, frame, chain);
    }
    if (chain->step != STEP_DONE)
        chain->bytes = batch_add(batch, chain->address, step_bytes[chain->step]);
    return chain->step != STEP_DONE;
}

static void follow_chains(struct ruby_reader reader, struct work *work, size_t count)
{
    struct frame *const limit = work->frames + count;
    for (int steps = 0; steps < STEPS_MAX; steps++) {
        size_t asked = 0;
        batch_begin(&work->batch, reader.trace);
        for (struct frame *frame = work->frames; frame < limit; frame++) {
            asked += ask(reader, &work->batch, frame, &frame->to_method);
            asked += ask(reader, &work->batch, frame, &frame->to_code);
        }
        if (asked == 0)
            return;
        batch_read(&work->batch);
        /* A step to the method may start the chain to the code, so that goes first. */
        for (struct frame *frame = work->frames; frame < limit; frame++) {
            take_step(reader, frame, &frame->to_code);
            take_step(reader, frame, &frame->to_method);
        }
    }
}

static void read_frames(struct ruby_reader reader, struct work *work, uint64_t address,
                        size_t count)
{
    const size_t size = reader.layout->frame_bytes;
    for (size_t i = 0; i < count; i++) {
        uint64_t words[RUBY_FRAME_ENVIRONMENT / WORD + 1] = {0};
        const bool is_read =
            reader.trace->read(reader.trace, address + i * size, words, sizeof words) == 0;
        struct frame *const frame = &work->frames[i];
        frame->place.method = frame->place.fingerprint = 0;
        frame->place.iseq = member_64(words, RUBY_FRAME_ISEQ);
        frame->place.pc_words = member_64(words, RUBY_FRAME_PC) / WORD;
        frame->flags = 0;
        frame->is_lost = false;
        frame->to_code.step = frame->to_method.step = STEP_DONE;
        if (is_read)
            go_to_environment(frame, member_64(words, RUBY_FRAME_ENVIRONMENT));
    }
}

/* The body of a file, a class or an eval runs once and is freed, with its blocks. */
static void add_note(const struct ruby_walk *walk, struct ruby_place place,
                     const struct pprofd_frame *frame)
{
    struct note_slot *const notes = walk->ruby->notes;
    union frame_note note;
    struct ruby_body body;
    if (!notes || !note_is_wanted(notes, frame) ||
        !ruby_read_body(walk->reader, place.iseq, &body) ||
        ruby_read_string(walk->reader, member_64(&body, RUBY_BODY_LABEL), note.name,
                         sizeof note.name) != 0 ||
        ruby_read_path(walk->reader, &body, note.file, sizeof note.file) != 0)
        return;
    note.line = ruby_read_line(walk->reader, &body, place.pc_words);
    note_add(notes, frame, &note);
}

static void add_frame(struct ruby_walk *walk, const struct frame *frame)
{
    struct pprofd_trace *const trace = walk->reader.trace;
    if (trace->count == trace->capacity) {
        walk->result = PPROFD_TRACE_OVERFLOW;
        return;
    }
    const bool is_known =
        !frame->is_lost && frame->to_method.step == STEP_DONE && frame->to_code.step == STEP_DONE;
    struct pprofd_frame *const added = &trace->frames[trace->count++];
    *added = is_known ? ruby_place_to_frame(frame->place) : (struct pprofd_frame){0};
    if (is_known && has_own_code(frame) && kind_of(frame) != RUBY_KIND_RESCUE &&
        (frame->place.method == 0 || kind_of(frame) == RUBY_KIND_EVAL))
        add_note(walk, frame->place, added);
}

/* As in Ruby's own backtraces, a rescue or ensure clause stands for the frame that it is part of.
 * The innermost frame may be listed before it is filled in. */
static void take_frame(struct ruby_walk *walk, const struct frame *frame, bool is_innermost)
{
    struct pprofd_trace *const trace = walk->reader.trace;
    const uint32_t kind = kind_of(frame);
    if (is_method(frame) || has_own_code(frame)) {
        if (!walk->follows_rescue)
            add_frame(walk, frame);
        if (frame->flags & RUBY_ENTERED_FROM_C && kind != RUBY_KIND_C_METHOD &&
            walk->result == PPROFD_TRACE_SUCCESS)
            trace->frames[trace->count - 1].stack_address = RUBY_ENTRY;
        walk->follows_rescue = kind == RUBY_KIND_RESCUE;
    } else if (kind != RUBY_KIND_C_BLOCK && kind != RUBY_KIND_DUMMY && kind != RUBY_KIND_TOP &&
               !is_innermost) {
        walk->result = PPROFD_TRACE_FAILURE;
    }
}

enum pprofd_trace_result ruby_trace(const struct ruby *ruby, struct pprofd_trace *trace)
{
    struct ruby_context context;
    struct work *const work = trace->scratch;
    const struct ruby_reader reader = {ruby->layout, trace};
    struct ruby_walk walk = {ruby, reader, false, ruby_find_context(ruby, reader, &context)};
    if (walk.result != PPROFD_TRACE_SUCCESS)
        return walk.result;
    const size_t size = ruby->layout->frame_bytes;
    const size_t total = (context.frames_limit - context.frame) / size;
    for (size_t done = 0; done < total && walk.result == PPROFD_TRACE_SUCCESS;) {
        const size_t count = MINIMUM(total - done, BATCH_FRAMES);
        read_frames(reader, work, context.frame + done * size, count);
        follow_chains(reader, work, count);
        for (size_t i = 0; i < count && walk.result == PPROFD_TRACE_SUCCESS; i++, done++)
            take_frame(&walk, &work->frames[i], done == 0);
        if (done >= FRAMES_MAX)
            walk.result = PPROFD_TRACE_OVERFLOW;
    }
    if (trace->count > 0)
        ruby_place_frames(ruby, trace, &context, walk.result == PPROFD_TRACE_SUCCESS);
    return trace->count == 0 && walk.result == PPROFD_TRACE_SUCCESS ? PPROFD_TRACE_EMPTY
                                                                    : walk.result;
}
