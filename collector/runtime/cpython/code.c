/* Checks the code objects of the frames that a walk has found, and gives each frame its lasting
 * form. Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/cpython/cpython.h"
#include "collector/runtime/tracers.h"

enum {
    CODE_UNIT_BYTES = 2,
    FILE_BYTES_HASHED = 256,
    NOTED_LINE_TABLE_BYTES_MAX = 16 << 10,
    BATCH_MAX = 48,
};

/* The code objects of BATCH_MAX frames, read together. */
struct scratch {
    struct batch batch;
    const uint64_t *codes[BATCH_MAX];
    const uint64_t *name_hashes[BATCH_MAX]; /* only where hash_contents needs them */
};

_Static_assert(sizeof(struct scratch) <= TRACE_SCRATCH_BYTES, "a trace has so much");
_Static_assert(BATCH_WORDS >= BATCH_MAX * (PYTHON_CODE_WORDS + 1), "the batch is never full");

/* Freeing an object leaves a zero or a heap address where its count was. A free-threaded build has
 * two counts, of which that is the shared one. */
static bool is_alive(const struct cpython_layout *layout, struct pprofd_trace *reader,
                     uint64_t address, uint64_t count)
{
    uint32_t local_count;
    if (!layout->head)
        return (uint32_t)count != 0 && (uint16_t)(count >> 32) == 0;
    return (int64_t)count >> PYTHON_THREADED_SHARED_SHIFT > 0 ||
           (reader->read(reader, address + PYTHON_THREADED_LOCAL_COUNT, &local_count,
                         sizeof local_count) == 0 &&
            local_count != 0);
}

/* For want of a version number. A new code object often gets the memory of the last, and its
 * strings that of the last's, so their addresses do not tell the two apart. Modules all have one
 * name. */
static uint64_t hash_contents(const struct cpython_layout *layout, struct pprofd_trace *reader,
                              const uint64_t *code, const uint64_t *name_hash)
{
    uint64_t hash = name_hash ? *name_hash : 0;
    if (!name_hash)
        reader->read(reader, member_64(code, PYTHON_CODE_NAME) + PYTHON_STRING_HASH, &hash,
                     sizeof hash);
    char file[FILE_BYTES_HASHED];
    if (member_32(code, PYTHON_CODE_FLAGS) & PYTHON_CODE_IS_FUNCTION ||
        cpython_read_string(layout, reader, member_64(code, PYTHON_CODE_FILE), file, sizeof file) <
            0)
        return hash;
    for (const char *next = file; *next; next++)
        hash = hash_word(hash) + (uint8_t)*next;
    return hash;
}

/* 0 unless the words are those of a live code object. */
static uint64_t take_fingerprint(const struct cpython *python, struct pprofd_trace *reader,
                                 uint64_t address, const uint64_t *code, const uint64_t *name_hash)
{
    const struct cpython_layout *const layout = python->layout;
    if (member_64(code, PYTHON_OBJECT_TYPE) != python->code_type ||
        !is_alive(layout, reader, address, code[0]))
        return 0;
    uint64_t hash = layout->code.version ? member_32(code, layout->code.version)
                                         : hash_contents(layout, reader, code, name_hash);
    hash = hash_word(hash) + member_32(code, layout->code.first_line);
    hash = hash_word(hash) + member_64(code, PYTHON_OBJECT_LENGTH);
    hash = hash_word(hash) + member_64(code, PYTHON_CODE_FILE);
    hash = hash_word(hash) + member_64(code, PYTHON_CODE_QUALIFIED_NAME);
    hash = hash_word(hash) + member_64(code, PYTHON_CODE_LINES);
    return (hash_word(hash) | 1) << PYTHON_INDEX_BITS;
}

uint64_t cpython_read_code(const struct cpython *python, struct pprofd_trace *reader,
                           uint64_t address, uint64_t code[PYTHON_CODE_WORDS])
{
    const struct cpython_layout *const layout = python->layout;
    return reader->read(reader, cpython_object(layout, address), code, layout->code.instructions) <
                   0
               ? 0
               : take_fingerprint(python, reader, address, code, NULL);
}

/* The body of a module or a class runs once, and is freed. */
static void add_note(const struct cpython *python, struct pprofd_trace *reader,
                     const uint64_t *code, const struct pprofd_frame *frame)
{
    const struct cpython_layout *const layout = python->layout;
    union frame_note note;
    if (!python->notes || !note_is_wanted(python->notes, frame) ||
        cpython_read_string(layout, reader, member_64(code, PYTHON_CODE_QUALIFIED_NAME), note.name,
                            sizeof note.name) != 0 ||
        cpython_read_string(layout, reader, member_64(code, PYTHON_CODE_FILE), note.file,
                            sizeof note.file) != 0)
        return;
    note.line =
        cpython_read_line(layout, reader, code, cpython_index(frame), NOTED_LINE_TABLE_BYTES_MAX);
    note_add(python->notes, frame, &note);
}

static int64_t find_index(const struct cpython_layout *layout, struct pprofd_trace *reader,
                          const struct pprofd_frame *found, const uint64_t *code)
{
    const union python_place place = {.word = found->detail};
    uint64_t first = cpython_object(layout, found->id) + layout->code.instructions;
    if (place.copy != 0)
        reader->read(reader,
                     member_64(code, layout->code.copies) + PYTHON_COPIES_ENTRIES +
                         place.copy * sizeof first,
                     &first, sizeof first);
    return (int64_t)(place.instruction - first) / CODE_UNIT_BYTES;
}

/* As in Python's own tracebacks, a frame that is still being built is left out. */
static bool settle(const struct cpython *python, struct pprofd_trace *reader,
                   struct pprofd_frame *frame, const uint64_t *code, uint64_t fingerprint)
{
    const struct cpython_layout *const layout = python->layout;
    const int64_t index = find_index(layout, reader, frame, code);
    const int64_t first = (union python_place){.word = frame->detail}.in_generator
                              ? -1
                              : (int32_t)member_32(code, layout->code.first_traceable);
    if (index < first || index >= (int64_t)member_64(code, PYTHON_OBJECT_LENGTH))
        return false;
    frame->detail =
        fingerprint | (uint64_t)MINIMUM(MAXIMUM(index, 0), (1 << PYTHON_INDEX_BITS) - 1);
    if (!(member_32(code, PYTHON_CODE_FLAGS) & PYTHON_CODE_IS_FUNCTION))
        add_note(python, reader, code, frame);
    return true;
}

static void read_batch(const struct cpython_layout *layout, struct pprofd_trace *trace,
                       size_t first)
{
    struct scratch *const scratch = trace->scratch;
    const size_t count = MINIMUM(trace->count - first, (size_t)BATCH_MAX);
    batch_begin(&scratch->batch, trace);
    for (size_t i = 0; i < count; i++)
        scratch->codes[i] =
            batch_add(&scratch->batch, cpython_object(layout, trace->frames[first + i].id),
                      layout->code.instructions);
    batch_read(&scratch->batch);
    for (size_t i = 0; i < count; i++)
        scratch->name_hashes[i] =
            layout->code.version
                ? NULL
                : batch_add(&scratch->batch,
                            member_64(scratch->codes[i], PYTHON_CODE_NAME) + PYTHON_STRING_HASH,
                            sizeof(uint64_t));
    batch_read(&scratch->batch);
}

/* An innermost frame whose code has gone is being taken down, so it is no failure. */
bool cpython_settle_frames(const struct cpython *python, struct pprofd_trace *trace)
{
    const struct scratch *const scratch = trace->scratch;
    struct pprofd_frame *const frames = trace->frames;
    size_t kept = 0;
    bool whole = true;
    for (size_t i = 0; i < trace->count; i++) {
        if (i % BATCH_MAX == 0)
            read_batch(python->layout, trace, i);
        const uint64_t *const code = scratch->codes[i % BATCH_MAX];
        const uint64_t fingerprint = take_fingerprint(python, trace, frames[i].id, code,
                                                      scratch->name_hashes[i % BATCH_MAX]);
        whole &= fingerprint != 0 || kept == 0;
        if (fingerprint != 0 && settle(python, trace, &frames[i], code, fingerprint))
            frames[kept++] = frames[i];
        else if (kept > 0 && !frames[kept - 1].stack_address)
            frames[kept - 1].stack_address = frames[i].stack_address;
    }
    trace->count = kept;
    return whole;
}
