/* Runs in signal handlers: nothing here calls the C library.
 *
 * A note's text is the name, a NUL, the file, and a NUL. */
#include "collector/runtime/noted_names.h"

#include <errno.h>

enum {
    TEXT_ROOM = sizeof(union frame_note) - 2,
    NAME_ROOM_MIN = TEXT_ROOM / 2,
    PIECE_BYTES = 64, /* an aligned piece is all there, if any of it is */
};

static const char ellipsis[] = "...";

static char *put(char *to, const char *from, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        to[i] = from[i];
        __asm__("" : "+r"(i)); /* or the loop may become a call of memcpy */
    }
    return to + size;
}

static size_t length_within(const char *bytes, size_t size)
{
    size_t length = 0;
    while (length < size && bytes[length])
        length++;
    return length;
}

void name_text_add(struct name_text *text, const char *bytes, size_t size)
{
    size = MINIMUM(size, sizeof text->bytes - text->size);
    put(text->bytes + text->size, bytes, size);
    text->size += size;
}

static void add_number(struct name_text *text, uint32_t number)
{
    char digits[10];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + number % 10);
    while ((number /= 10) != 0);
    name_text_add(text, digits + first, sizeof digits - first);
}

void name_text_add_place(struct name_text *text, const struct name_text *file, uint32_t line)
{
    size_t base = file->size;
    while (base > 0 && file->bytes[base - 1] != '/')
        base--;
    name_text_add(text, file->bytes + base, file->size - base);
    NAME_TEXT_ADD(text, ":");
    add_number(text, line);
}

bool name_text_read(struct name_text *text, struct pprofd_trace *trace, uint64_t address,
                    uint64_t size)
{
    for (size = MINIMUM(size, sizeof text->bytes - text->size); size > 0;) {
        const size_t piece = MINIMUM(size, PIECE_BYTES - address % PIECE_BYTES);
        if (trace->read(trace, address, text->bytes + text->size, piece) < 0)
            return false;
        const size_t length = length_within(text->bytes + text->size, piece);
        text->size += length;
        address += piece;
        size = length < piece ? 0 : size - piece;
    }
    return true;
}

void noted_name_expect(const struct note_slot *notes, uint64_t id)
{
    note_expect(notes, &(struct pprofd_frame){.id = id});
}

bool noted_name_is_wanted(struct note_slot *notes, uint64_t id)
{
    return note_is_wanted(notes, &(struct pprofd_frame){.id = id});
}

void noted_name_add(struct note_slot *notes, uint64_t id, const struct name_text *name,
                    const struct name_text *file)
{
    const size_t dots = sizeof ellipsis - 1;
    const size_t name_size =
        MINIMUM(name->size, TEXT_ROOM - MINIMUM(file->size, (size_t)TEXT_ROOM - NAME_ROOM_MIN));
    const size_t file_size = MINIMUM(file->size, TEXT_ROOM - name_size);
    union frame_note note;
    char *const name_end = put(note.text, name->bytes, name_size);
    char *end = put(name_end + 1, file->bytes + file->size - file_size, file_size);
    *name_end = '\0';
    if (name_size < name->size)
        put(name_end - dots, ellipsis, dots);
    if (file_size < file->size)
        put(name_end + 1, ellipsis, dots);
    while (end < note.text + sizeof note.text)
        end = put(end, "", 1);
    note_add(notes, &(struct pprofd_frame){.id = id}, &note);
}

int noted_name_describe(const struct note_slot *notes, const struct pprofd_frame *frame,
                        struct pprofd_frame_info *info)
{
    union frame_note note;
    if (!notes || !note_copy(notes, &(struct pprofd_frame){.id = frame->id}, &note))
        return -ESTALE;
    const size_t name_size = length_within(note.text, TEXT_ROOM);
    const char *const file = note.text + name_size + 1;
    const size_t file_size = length_within(file, TEXT_ROOM - name_size);
    *put(info->name, name_size ? note.text : file, name_size ? name_size : file_size) = '\0';
    *put(info->file, file, file_size) = '\0';
    info->line = (int)MINIMUM(frame->detail, (uint64_t)INT32_MAX);
    return 0;
}
