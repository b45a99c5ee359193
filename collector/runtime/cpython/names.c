/* Reads a Python frame's function, file and line, on the gatherer, while Python runs on. */
#include "collector/runtime/cpython/objects.h"

#include <errno.h>
#include <string.h>

enum { LINE_TABLE_BYTES_MAX = 4 << 20 };

static bool read_same_code(const struct cpython *python, struct pprofd_trace *reader,
                           const struct pprofd_frame *frame, uint64_t code[PYTHON_CODE_WORDS])
{
    const uint64_t fingerprint = cpython_read_code(python, reader, frame->id, code);
    return fingerprint != 0 && (fingerprint ^ frame->detail) >> PYTHON_INDEX_BITS == 0;
}

/* A code object keeps its strings alive, so they were whole if it is there before and after. */
static bool describe_live(const struct cpython *python, struct pprofd_trace *reader,
                          const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    const struct cpython_layout *const layout = python->layout;
    uint64_t code[PYTHON_CODE_WORDS];
    if (!read_same_code(python, reader, frame, code) ||
        cpython_read_string(layout, reader, member_64(code, PYTHON_CODE_QUALIFIED_NAME), info->name,
                            sizeof info->name) < 0 ||
        cpython_read_string(layout, reader, member_64(code, PYTHON_CODE_FILE), info->file,
                            sizeof info->file) < 0)
        return false;
    info->line =
        cpython_read_line(layout, reader, code, cpython_index(frame), LINE_TABLE_BYTES_MAX);
    return read_same_code(python, reader, frame, code);
}

int cpython_describe(const struct cpython *python, struct process_memory memory,
                     const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    struct python_reader reader = python_reader_make(python->layout, memory);
    if (describe_live(python, &reader.process.trace, frame, info))
        return 0;
    union frame_note note;
    if (!python->notes || !note_find(python->notes, frame, &note))
        return -ESTALE;
    memcpy(info->name, note.name, sizeof note.name);
    memcpy(info->file, note.file, sizeof note.file);
    info->line = note.line;
    return 0;
}
