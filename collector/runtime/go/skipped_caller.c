/* Finds the call of a function that switches stacks, when the frame pointer has led past it.
 *
 * The function that made the call is the one that the next frame called. If that frame does not
 * say, it is the one that defines the closure that was run on the other stack. Among several calls,
 * it is the one that is given that closure. */
#include "collector/runtime/go/module.h"

#include <string.h>

enum {
    CALL_LENGTH = 5,
    LEA_LENGTH = 7,
    CALLER_BYTES_MAX = 16 << 10,
    CLOSURES_MAX = 32, /* they follow the function that defines them */
};

struct search {
    const struct go_code *code;
    uint64_t switcher; /* these two are functions' entries, in the file */
    uint64_t closure;  /* or 0 */
};

static uint64_t relative_target(const uint8_t *end, uint64_t address_of_end)
{
    int32_t distance;
    memcpy(&distance, end - sizeof distance, sizeof distance);
    return address_of_end + (uint64_t)distance;
}

/* lea N(%rip), REGISTER, of its code, or of a constant that points to that. */
static bool takes_closure(const struct search *search, const uint8_t *bytes, uint64_t address)
{
    if ((bytes[0] & 0xfb) != 0x48 || bytes[1] != 0x8d || (bytes[2] & 0xc7) != 0x05)
        return false;
    const uint64_t target = relative_target(bytes + LEA_LENGTH, address + LEA_LENGTH);
    return search->closure != 0 &&
           (target == search->closure ||
            go_file_pointer(&search->code->module->table.file, target) == search->closure);
}

/* Returns the offset of the call's last byte, or 0. */
static uint64_t find_call(const struct search *search, const struct go_function *function,
                          bool is_known_caller)
{
    uint8_t bytes[CALLER_BYTES_MAX + LEA_LENGTH];
    const uint64_t entry = function->entry, size = function->limit - entry;
    if (size > CALLER_BYTES_MAX ||
        !go_code_read(search->code, search->code->placement->bias + entry, bytes,
                      size + LEA_LENGTH))
        return 0;
    uint64_t found = 0, count = 0;
    bool has_closure = false;
    for (uint64_t at = 0; at + CALL_LENGTH <= size; at++) {
        const uint64_t end = at + CALL_LENGTH;
        has_closure |= takes_closure(search, bytes + at, entry + at);
        if (bytes[at] != 0xe8 || relative_target(bytes + end, entry + end) != search->switcher)
            continue;
        found = entry + end - 1;
        count++;
        if (has_closure)
            return found;
    }
    return is_known_caller && count == 1 ? found : 0;
}

static uint64_t find_in_callee_of(const struct search *search, uint64_t outer)
{
    const struct go_code *const code = search->code;
    uint8_t bytes[CALL_LENGTH];
    struct go_function function;
    if (!go_code_read(code, outer + 1 - sizeof bytes, bytes, sizeof bytes) || bytes[0] != 0xe8)
        return 0;
    const uint64_t target =
        relative_target(bytes + sizeof bytes, outer + 1 - code->placement->bias);
    return go_function_at(&code->module->table, target, &function) && function.entry == target
               ? find_call(search, &function, true)
               : 0;
}

static uint64_t find_before(const struct search *search, uint64_t index)
{
    struct go_function function;
    uint64_t found = 0;
    for (uint64_t i = 1; i <= CLOSURES_MAX && !found &&
                         go_function_by_index(&search->code->module->table, index - i, &function);
         i++)
        found = find_call(search, &function, false);
    return found;
}

static uint64_t find_offset(const struct go_code *code, const struct go_function *closure,
                            uint64_t switcher, uint64_t outer)
{
    struct go_function function;
    if (!go_function_at(&code->module->table, switcher - code->placement->bias, &function))
        return 0;
    const struct search search = {code, function.entry, closure->entry};
    const uint64_t found = find_in_callee_of(&search, outer);
    return found ? found : find_before(&search, closure->index);
}

uint64_t go_find_skipped_caller(const struct go_code *code, uint64_t callee, uint64_t switcher,
                                uint64_t outer)
{
    struct go_module *const module = code->module;
    const uint64_t bias = code->placement->bias;
    struct go_function closure;
    if (!go_function_at(&module->table, callee - bias, &closure))
        closure = (struct go_function){0};
    const uint64_t key =
        hash_word(hash_word(hash_word(closure.entry) + switcher - bias) + outer - bias);
    const size_t slot = key % GO_KNOWN_CALLERS;
    if (module->callers[slot].key != key) {
        module->callers[slot].key = key;
        module->callers[slot].offset = find_offset(code, &closure, switcher, outer);
    }
    return module->callers[slot].offset ? bias + module->callers[slot].offset : 0;
}
