#include "collector/runtime/v8/functions.h"

#include "collector/runtime/v8/trace.h"

#include <stdio.h>
#include <string.h>

enum { NAME_BYTES_MAX = 256, NAMES_BYTES_MAX = 4 << 20, ATTEMPTS = 2 };

/* A function's ScopeInfo has, in this order: its flags; two counts; in later versions its first and
 * last position; the names of the variables that its closures share, or one table of them; a word
 * for each; its name and a word; its inferred name; and in earlier versions the positions. */
struct scope_start {
    uint64_t map;
    uint64_t flags; /* a small integer, or in later versions the lower half */
    uint64_t parameter_count;
    uint64_t variable_count;
    uint64_t first_position;
};

enum {
    SCOPE_COUNTS = 3, /* with the flags */
    SCOPE_LISTED_NAMES_MAX = 74,
    SCOPE_HAS_NAME = 3 << 12,
    SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

struct details {
    char name[NAME_BYTES_MAX];
    uint32_t position;
};

/* A function may have no name, but one that is being moved is a failure. */
static bool read_name(struct v8_heap *heap, uint64_t string, char name[NAME_BYTES_MAX])
{
    return v8_read_string(heap, string, name, NAME_BYTES_MAX) || !v8_is_pointer(string) ||
           v8_type(heap, string) != V8_NO_TYPE;
}

static bool read_scope(struct v8_heap *heap, uint64_t scope, struct details *details)
{
    struct scope_start start;
    if (!v8_read(heap, scope - V8_POINTER_TAG, &start, sizeof start))
        return false;
    const uint32_t flags = (uint32_t)(v8_is_integer(start.flags) ? start.flags >> 32 : start.flags);
    const uint64_t variables = (uint32_t)v8_integer(start.variable_count);
    uint64_t index = 1 + heap->layout.scope_first_variable + variables +
                     (variables <= SCOPE_LISTED_NAMES_MAX ? variables : 1);
    if (flags & SCOPE_HAS_NAME) {
        if (!read_name(heap, v8_field(heap, scope, index * V8_WORD), details->name))
            return false;
        index += 2;
    }
    if (flags & SCOPE_HAS_INFERRED_NAME) {
        if (!details->name[0] &&
            !read_name(heap, v8_field(heap, scope, index * V8_WORD), details->name))
            return false;
        index++;
    }
    const uint64_t position = heap->layout.scope_first_variable > SCOPE_COUNTS
                                  ? start.first_position
                                  : v8_field(heap, scope, index * V8_WORD);
    details->position = (uint32_t)MAXIMUM(v8_integer(position), 0);
    return v8_is_integer(position);
}

static struct v8_key read_key(struct v8_heap *heap, uint64_t shared,
                              struct v8_shared_fields *fields)
{
    if (!v8_is_pointer(shared) ||
        !v8_read(heap, v8_shared_fields_address(&heap->layout.load, shared), fields,
                 sizeof *fields))
        return (struct v8_key){0};
    const uint64_t id = v8_has_script(fields) ? v8_field(heap, fields->script, V8_SCRIPT_ID) : 0;
    return (struct v8_key){shared, v8_fingerprint(fields, id)};
}

struct v8_key v8_function_key(struct v8_heap *heap, uint64_t shared)
{
    struct v8_shared_fields fields;
    return read_key(heap, shared, &fields);
}

static bool is_there(struct v8_heap *heap, struct v8_key key, struct v8_shared_fields *fields)
{
    const struct v8_key now = read_key(heap, key.object, fields);
    return now.object && now.fingerprint == key.fingerprint &&
           v8_type(heap, key.object) == heap->layout.shared_type;
}

static bool read_details(struct v8_heap *heap, const struct v8_shared_fields *fields,
                         struct details *details)
{
    *details = (struct details){0};
    if (fields->number == 0) /* the top level */
        return true;
    if (v8_type(heap, fields->name_or_scope) == heap->layout.scope_type)
        return read_scope(heap, fields->name_or_scope, details);
    if (v8_has_script(fields))
        return false;
    /* What WebAssembly exports looks like a builtin with a script. Its name is only an index. */
    return v8_type(heap, fields->script) == heap->layout.script_type ||
           read_name(heap, fields->name_or_scope, details->name);
}

/* Most tools merge functions of one name, so those with none are told apart by where they are. */
static void name_anonymous(const struct v8_functions *functions, const struct v8_function *function,
                           char name[NAME_BYTES_MAX])
{
    const char *const file = v8_script_file(&functions->scripts, function->script);
    const char *const slash = strrchr(file, '/');
    if (file[0])
        (void)snprintf(name, NAME_BYTES_MAX, "(anonymous %.200s:%d)", slash ? slash + 1 : file,
                       function->first_line);
    else
        (void)snprintf(name, NAME_BYTES_MAX, "(anonymous)");
}

/* What was read twice alike, from a function that is still there, was not moved meanwhile. */
static uint32_t add(struct v8_functions *functions, struct v8_heap *heap, struct v8_key key)
{
    struct v8_function function = {.key = key, .name = (uint32_t)functions->names.size};
    struct v8_shared_fields fields, later;
    struct details details, again;
    if (!is_there(heap, key, &fields) || !read_details(heap, &fields, &details))
        return 0;
    if (v8_has_script(&fields)) {
        function.script = v8_scripts_find(&functions->scripts, heap, fields.script);
        if (!function.script)
            return 0;
        function.first_line =
            v8_script_line(&functions->scripts, function.script, details.position);
    }
    if (!read_details(heap, &fields, &again) || memcmp(&details, &again, sizeof details) != 0 ||
        !is_there(heap, key, &later) || later.name_or_scope != fields.name_or_scope ||
        later.script != fields.script)
        return 0;
    if (!details.name[0] && function.script)
        name_anonymous(functions, &function, details.name);
    if (functions->names.size > NAMES_BYTES_MAX ||
        buffer_append(&functions->names, details.name, strlen(details.name) + 1) < 0)
        return 0;
    return v8_records_add(&functions->table, sizeof function, &function);
}

uint32_t v8_functions_find(struct v8_functions *functions, struct v8_heap *heap, struct v8_key key)
{
    uint32_t number = v8_records_find(&functions->table, sizeof(struct v8_function), key);
    for (int attempt = 0; !number && key.object && attempt < ATTEMPTS; attempt++)
        number = add(functions, heap, key);
    return number;
}

bool v8_functions_are_crowded(const struct v8_functions *functions)
{
    return v8_records_are_crowded(&functions->table, sizeof(struct v8_function)) ||
           functions->names.size > NAMES_BYTES_MAX / 4 * 3 ||
           v8_scripts_are_crowded(&functions->scripts);
}

void v8_functions_free(struct v8_functions *functions)
{
    v8_records_free(&functions->table);
    buffer_free(&functions->names);
    v8_scripts_free(&functions->scripts);
}
