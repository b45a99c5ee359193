/* Reads a Python frame's function, file and line, on the collector, while Python runs on. */
#include "collector/runtime/cpython_private.h"

#include "collector/base/proc.h"

#include <errno.h>
#include <string.h>

enum { LINE_TABLE_BYTES_MAX = 4 << 20 };

static int read_memory(struct pprofd_trace *reader, uintptr_t address, void *bytes, size_t size)
{
    return process_read(reader->tid, address, bytes, size) == size ? 0 : -EFAULT;
}

static bool read_same_code(const struct cpython *python, struct pprofd_trace *reader,
                           const struct pprofd_frame *frame, struct cpython_code *code)
{
    return cpython_read_code(python, reader, frame->id, code) &&
           (code->fingerprint ^ frame->detail) >> PYTHON_INDEX_BITS == 0;
}

/* A code object keeps its strings alive, so they were whole if it is there before and after. */
static bool describe_live(const struct cpython *python, const struct pprofd_frame *frame,
                          struct pprofd_frame_info *info)
{
    const struct cpython_layout *const layout = python->layout;
    struct pprofd_trace reader = {.tid = gettid(), .read = read_memory};
    struct cpython_code code;
    if (!read_same_code(python, &reader, frame, &code) ||
        cpython_read_string(layout, &reader, word_at(code.words, PYTHON_CODE_QUALIFIED_NAME),
                            info->name, sizeof info->name) < 0 ||
        cpython_read_string(layout, &reader, word_at(code.words, PYTHON_CODE_FILE), info->file,
                            sizeof info->file) < 0)
        return false;
    info->line =
        cpython_read_line(layout, &reader, &code, cpython_index(frame), LINE_TABLE_BYTES_MAX);
    return read_same_code(python, &reader, frame, &code);
}

int cpython_describe(void *context, const struct pprofd_frame *frame,
                     struct pprofd_frame_info *info)
{
    (void)context;
    const struct cpython *const python =
        atomic_load_explicit(&cpython_current, memory_order_acquire);
    if (python && describe_live(python, frame, info))
        return 0;
    union cpython_note note;
    if (!cpython_note_find(frame, &note))
        return -ESTALE;
    memcpy(info->name, note.name, sizeof note.name);
    memcpy(info->file, note.file, sizeof note.file);
    info->line = note.line;
    return 0;
}
