/* From PHP's calls to frames with names. Runs in signal handlers: nothing here calls the C library.
 */
#include "collector/runtime/php/php.h"

#include "collector/runtime/entries.h"

enum { WORD = sizeof(uint64_t) };

static uint8_t type_of(const struct php_call *call)
{
    return (uint8_t)member_32(call->function, PHP_FUNCTION_TYPE);
}

static bool is_script(const struct php_call *call)
{
    return type_of(call) == PHP_FUNCTION_USER || type_of(call) == PHP_FUNCTION_EVAL;
}

/* Only a script's function has these members. */
static uint64_t script_member(const struct php_call *call, size_t offset)
{
    return is_script(call) ? member_64(call->function, offset) : 0;
}

static bool has_instruction(const struct php_layout *layout, const struct php_call *call,
                            uint64_t instruction)
{
    const uint64_t offset = instruction - script_member(call, layout->function.instructions);
    return is_script(call) && offset % PHP_INSTRUCTION_BYTES == 0 &&
           offset / PHP_INSTRUCTION_BYTES <
               member_32(call->function, layout->function.instruction_count);
}

static struct php_string ask_for_string(struct batch *batch, uint64_t address)
{
    return (struct php_string){address, batch_add(batch, address, PHP_STRING_DATA)};
}

static void read_calls(struct php_walk *walk)
{
    const struct php_layout *const layout = walk->layout;
    struct batch *const batch = &walk->batch;
    struct php_call *const first = walk->calls, *const limit = first + walk->call_count;
    batch_begin(batch, walk->trace);
    for (struct php_call *call = first; call < limit; call++)
        call->function = batch_add(batch, call->function_address, layout->function.first_line + 4U);
    batch_read(batch);

    if (!walk->has_named && first < limit &&
        has_instruction(layout, first, walk->other_instruction))
        first->instruction = walk->other_instruction;
    for (struct php_call *call = first; call < limit; call++) {
        const uint64_t name = member_64(call->function, PHP_FUNCTION_NAME);
        /* A file's own code has the class of the method that included it. */
        const uint64_t class = name ? member_64(call->function, PHP_FUNCTION_CLASS) : 0;
        const uint64_t file = script_member(call, layout->function.file);
        const bool has_line = has_instruction(layout, call, call->instruction);
        call->name = ask_for_string(batch, name);
        call->file = call > first && call[-1].file.address == file ? call[-1].file
                                                                   : ask_for_string(batch, file);
        call->class_name_address = batch_add(batch, class ? class + PHP_CLASS_NAME : 0, WORD);
        call->line =
            batch_add(batch, has_line ? call->instruction + PHP_INSTRUCTION_LINE : 0, WORD);
    }
    batch_read(batch);

    for (struct php_call *call = first; call < limit; call++)
        call->class_name = ask_for_string(batch, member_64(call->class_name_address, 0));
    batch_read(batch);
}

/* Freeing a string leaves an address where its type was. */
static bool is_sound(struct php_string string)
{
    return string.address == 0 || (member_32(string.head, PHP_STRING_TYPE) &
                                   ~(uint32_t)PHP_STRING_FLAGS) == PHP_TYPE_STRING;
}

/* Fails if the string is no longer the one whose head was read, which a sleeping thread that wakes
 * can bring about. An anonymous class's name ends early, at a NUL. */
static bool add_string(struct php_walk *walk, struct name_text *text, struct php_string string)
{
    uint64_t head[PHP_STRING_DATA / WORD];
    const uint64_t length = member_64(string.head, PHP_STRING_LENGTH);
    return string.address == 0 ||
           (name_text_read(text, walk->trace, string.address + PHP_STRING_DATA, length) &&
            walk->trace->read(walk->trace, string.address, head, sizeof head) == 0 &&
            member_64(head, PHP_STRING_HASH) == member_64(string.head, PHP_STRING_HASH) &&
            member_64(head, PHP_STRING_LENGTH) == length);
}

/* PHP has hashed nearly all names already. */
static uint64_t mix_string(struct php_walk *walk, uint64_t hash, struct php_string string)
{
    const uint64_t own = member_64(string.head, PHP_STRING_HASH);
    if (own != 0 || string.address == 0)
        return hash_word(hash + own);
    if (string.address != walk->hashed_address) {
        walk->name.size = 0;
        add_string(walk, &walk->name, string);
        walk->hashed_address = string.address;
        walk->hash = hash_bytes(walk->name.bytes, walk->name.size);
    }
    return hash_word(hash + walk->hash);
}

static uint32_t first_line_of(const struct php_walk *walk, const struct php_call *call)
{
    return is_script(call) ? member_32(call->function, walk->layout->function.first_line) : 0;
}

static void identify(struct php_walk *walk, struct php_call *call)
{
    uint64_t id = mix_string(walk, first_line_of(walk, call), call->name);
    id = mix_string(walk, id, call->class_name);
    call->id = mix_string(walk, id, call->file);
    noted_name_expect(walk->notes, call->id);
}

/* Before 8.4 all closures have one name. */
static void name_closure(struct php_walk *walk, uint32_t first_line)
{
    NAME_TEXT_ADD(&walk->name, "{closure:");
    name_text_add_place(&walk->name, &walk->file, first_line);
    NAME_TEXT_ADD(&walk->name, "}");
}

static void note_name(struct php_walk *walk, const struct php_call *call)
{
    const bool is_closure =
        (member_32(call->function, PHP_FUNCTION_FLAGS) &
         (PHP_FUNCTION_IS_CLOSURE | PHP_FUNCTION_IS_FAKE_CLOSURE)) == PHP_FUNCTION_IS_CLOSURE &&
        is_script(call);
    walk->name.size = walk->file.size = 0;
    if (!add_string(walk, &walk->file, call->file) ||
        (!is_closure && !add_string(walk, &walk->name, call->class_name)))
        return;
    if (walk->name.size > 0)
        NAME_TEXT_ADD(&walk->name, "::");
    if (is_closure && !walk->layout->names_closures)
        name_closure(walk, first_line_of(walk, call));
    else if (!add_string(walk, &walk->name, call->name))
        return;
    noted_name_add(walk->notes, call->id, &walk->name, &walk->file);
}

static void add_frame(struct php_walk *walk, const struct php_call *call)
{
    const uint32_t line = member_32(call->line, 0);
    if (noted_name_is_wanted(walk->notes, call->id))
        note_name(walk, call);
    /* The C function that makes a call mostly has the variable for its result. */
    const void *const place = walk->has_left_fiber              ? PLACED_AT_ROOT
                              : call->is_top && is_script(call) ? entry_mark(call->result_address)
                                                                : NULL;
    walk->trace->frames[walk->trace->count++] =
        (struct pprofd_frame){call->id, line ? line : first_line_of(walk, call), place};
}

static void take_call(struct php_walk *walk, const struct php_call *call)
{
    const bool is_internal = type_of(call) == PHP_FUNCTION_INTERNAL;
    if ((!is_internal && !call->file.address) || !is_sound(call->name) || !is_sound(call->file) ||
        !is_sound(call->class_name)) {
        /* An included file's code is freed just before its call ends. */
        if (walk->has_named)
            walk->result = PPROFD_TRACE_FAILURE;
    } else if (is_internal && !call->name.address) {
        /* The bottom of a fiber, unless it is a missing constructor that ignores its arguments. */
        walk->has_left_fiber |= !call->has_arguments;
    } else if (!is_internal && !script_member(call, walk->layout->function.instructions)) {
        /* It only gives an attribute's constructor a place to have been called from. */
    } else if (walk->trace->count == walk->trace->capacity) {
        walk->result = PPROFD_TRACE_OVERFLOW;
    } else {
        add_frame(walk, call);
    }
    walk->has_named = true;
}

void php_name_calls(struct php_walk *walk)
{
    read_calls(walk);
    for (size_t i = 0; i < walk->call_count; i++)
        identify(walk, &walk->calls[i]);
    for (size_t i = 0; i < walk->call_count && walk->result == PPROFD_TRACE_SUCCESS; i++)
        take_call(walk, &walk->calls[i]);
    walk->call_count = 0;
}
