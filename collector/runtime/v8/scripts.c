#include "collector/runtime/v8/scripts.h"

#include "collector/base/clock.h"
#include "collector/runtime/v8/trace.h"

#include <ctype.h>
#include <string.h>

enum {
    FILE_BYTES_MAX = 512,
    SOURCE_UNITS_MAX = 64 << 20,
    LINE_ENDS_BYTES_MAX = 16 << 20,
    FILES_BYTES_MAX = 2 << 20,
    ATTEMPTS = 3,
    DEBUG_INFO_SCRIPT = 24,
};

/* The start of a Script. */
struct script_fields {
    uint64_t map;
    uint64_t source;
    uint64_t name;
    uint64_t line_offset;
    uint64_t others[4];
    uint64_t id;
};

_Static_assert(offsetof(struct script_fields, id) == V8_SCRIPT_ID, "as the handler reads it");

struct line_sink {
    struct v8_text_sink sink;
    struct buffer *ends;
    uint32_t position;
    bool follows_return;
    bool is_full;
};

static void take_line_ends(struct v8_text_sink *sink, const uint16_t *units, size_t count)
{
    enum { LINE_SEPARATOR = 0x2028, PARAGRAPH_SEPARATOR = 0x2029 };
    struct line_sink *const lines = (struct line_sink *)sink;
    for (size_t i = 0; i < count; i++) {
        const uint16_t unit = units[i];
        if (LIKELY(unit > '\r' && unit < LINE_SEPARATOR))
            continue;
        const bool follows_return = i > 0 ? units[i - 1] == '\r' : lines->follows_return;
        const uint32_t position = lines->position + (uint32_t)i;
        if ((unit == '\n' && !follows_return) || unit == '\r' || unit == LINE_SEPARATOR ||
            unit == PARAGRAPH_SEPARATOR)
            lines->is_full |= lines->ends->size >= LINE_ENDS_BYTES_MAX ||
                              buffer_append(lines->ends, &position, sizeof position) < 0;
    }
    lines->position += (uint32_t)count;
    lines->follows_return = units[count - 1] == '\r';
}

static void read_lines(struct v8_scripts *scripts, struct v8_heap *heap,
                       const struct script_fields *fields, struct v8_script *script)
{
    struct line_sink lines = {.sink = {take_line_ends}, .ends = &scripts->line_ends};
    scripts->line_ends.size = script->first_end * sizeof(uint32_t);
    const bool is_read = v8_read_units(heap, fields->source, SOURCE_UNITS_MAX, &lines.sink) &&
                         !lines.is_full && lines.position < SOURCE_UNITS_MAX;
    if (!is_read)
        scripts->line_ends.size = script->first_end * sizeof(uint32_t);
    script->end_count = (uint32_t)BUFFER_COUNT(&scripts->line_ends, uint32_t) - script->first_end;
    script->first_line = is_read ? (int32_t)((uint32_t)v8_integer(fields->line_offset) + 1) : 0;
}

/* Modules are named by URL, and tools that show source want a path. */
static void make_path(char *name)
{
    static const char scheme[] = "file://";
    if (strncmp(name, scheme, strlen(scheme)) != 0)
        return;
    for (const char *from = name + strlen(scheme); *from; name++) {
        const bool is_escape =
            from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);
        *name = is_escape ? (char)strtol((const char[]){from[1], from[2], 0}, NULL, 16) : *from;
        from += is_escape ? 3 : 1;
    }
    *name = '\0';
}

static bool read_fields(struct v8_heap *heap, uint64_t object, struct script_fields *fields)
{
    return v8_is_pointer(object) &&
           v8_read(heap, object - V8_POINTER_TAG, fields, sizeof *fields) &&
           v8_map_type(heap, fields->map) == heap->layout.script_type;
}

/* Its strings are young at first, and move. They were whole if it still points to them afterwards.
 */
static uint32_t add(struct v8_scripts *scripts, struct v8_heap *heap, struct v8_key key,
                    struct script_fields fields)
{
    struct v8_script script = {.key = key,
                               .file = (uint32_t)scripts->files.size,
                               .first_end = (uint32_t)BUFFER_COUNT(&scripts->line_ends, uint32_t)};
    for (int attempt = 0; attempt < ATTEMPTS && scripts->files.size < FILES_BYTES_MAX; attempt++) {
        char file[FILE_BYTES_MAX];
        const struct script_fields before = fields;
        const bool has_file = v8_read_string(heap, fields.name, file, sizeof file);
        read_lines(scripts, heap, &fields, &script);
        /* An object that is being moved has no type. */
        const bool is_moving =
            (!has_file && v8_type(heap, fields.name) == V8_NO_TYPE) ||
            (script.first_line == 0 && v8_type(heap, fields.source) == V8_NO_TYPE);
        if (!read_fields(heap, key.object, &fields) || fields.id != key.fingerprint)
            break;
        if (is_moving || fields.source != before.source || fields.name != before.name)
            continue;
        make_path(file);
        script.known_ns = monotonic_ns();
        if (buffer_append(&scripts->files, file, strlen(file) + 1) < 0)
            break;
        return v8_records_add(&scripts->table, sizeof script, &script);
    }
    scripts->line_ends.size = script.first_end * sizeof(uint32_t);
    return 0;
}

uint32_t v8_scripts_find(struct v8_scripts *scripts, struct v8_heap *heap, uint64_t object)
{
    struct script_fields fields;
    /* Under a debugger or coverage, older versions put a DebugInfo in between. */
    if (!read_fields(heap, object, &fields)) {
        object = v8_field(heap, object, DEBUG_INFO_SCRIPT);
        if (!read_fields(heap, object, &fields))
            return 0;
    }
    const struct v8_key key = {object, fields.id};
    const uint32_t number = v8_records_find(&scripts->table, sizeof(struct v8_script), key);
    return number ? number : add(scripts, heap, key, fields);
}

const char *v8_script_file(const struct v8_scripts *scripts, uint32_t number)
{
    return (const char *)scripts->files.data + v8_script(scripts, number)->file;
}

int32_t v8_script_line(const struct v8_scripts *scripts, uint32_t number, uint32_t position)
{
    const struct v8_script *const script = v8_script(scripts, number);
    const uint32_t *const ends = scripts->line_ends.data;
    uint32_t low = 0, high = script->end_count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (ends[script->first_end + middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return script->first_line ? (int32_t)((uint32_t)script->first_line + low) : 0;
}

bool v8_scripts_are_crowded(const struct v8_scripts *scripts)
{
    return v8_records_are_crowded(&scripts->table, sizeof(struct v8_script)) ||
           scripts->files.size > FILES_BYTES_MAX / 4 * 3 ||
           scripts->line_ends.size > LINE_ENDS_BYTES_MAX / 4 * 3;
}

void v8_scripts_free(struct v8_scripts *scripts)
{
    v8_records_free(&scripts->table);
    buffer_free(&scripts->files);
    buffer_free(&scripts->line_ends);
}
