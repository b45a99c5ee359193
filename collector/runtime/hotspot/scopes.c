#include "collector/runtime/hotspot/scopes.h"

#include "collector/runtime/hotspot/jvm.h"
#include "collector/runtime/hotspot/stream.h"

enum { WINDOW_BYTES = 4096, SCOPE_BYTES = 16 };

static int32_t member(const struct vm *vm, const uint8_t *entry, enum vm_field field)
{
    int32_t value = 0;
    if (vm->fields[field] <= vm->fields[SIZE_OF_PC_DESC] - sizeof value)
        memcpy(&value, entry + vm->fields[field], sizeof value);
    return value;
}

/* Halves the table until the rest can be read at once. */
struct pc_desc scopes_find_pc(struct jvm *jvm, const struct blob_header *nmethod, uint64_t pc)
{
    const struct vm *const vm = &jvm->vm;
    const uint64_t size = vm->fields[SIZE_OF_PC_DESC];
    const int64_t wanted = (int64_t)(pc - nmethod->code);
    if (size < sizeof(int32_t) || size > WINDOW_BYTES || nmethod->pcs_end <= nmethod->pcs)
        return (struct pc_desc){0};
    uint8_t window[WINDOW_BYTES];
    uint64_t first = nmethod->pcs, count = (nmethod->pcs_end - first) / size;
    while (count > sizeof window / size) {
        const uint64_t half = count / 2;
        if (!vm_read(vm, first + (half - 1) * size, window, size))
            return (struct pc_desc){0};
        const bool is_later = member(vm, window, PC_DESC_PC) < wanted;
        first += is_later ? half * size : 0;
        count = is_later ? count - half : half;
    }
    if (!vm_read(vm, first, window, count * size))
        return (struct pc_desc){0};
    for (const uint8_t *entry = window; entry < window + count * size; entry += size)
        if (member(vm, entry, PC_DESC_PC) >= wanted)
            return (struct pc_desc){nmethod->code + (uint64_t)member(vm, entry, PC_DESC_PC),
                                    (uint32_t)member(vm, entry, PC_DESC_SCOPE)};
    return (struct pc_desc){0};
}

/* A scope begins with its parent's offset, its method's number among the metadata, counted from 1,
 * and its bytecode index plus 1. */
size_t scopes_read(struct jvm *jvm, const struct blob_header *nmethod, uint32_t scope,
                   struct place places[INLINED_SCOPES_MAX])
{
    const struct vm *const vm = &jvm->vm;
    for (size_t count = 0; count < INLINED_SCOPES_MAX;) {
        uint8_t bytes[SCOPE_BYTES];
        struct stream stream = stream_open(
            vm, bytes,
            process_read(vm->space->memory, nmethod->scopes + scope, bytes, sizeof bytes));
        scope = stream_number(&stream);
        const uint64_t number = stream_number(&stream);
        const uint32_t next_bytecode = stream_number(&stream);
        if (stream.ran_out || number == 0)
            return 0;
        const uint64_t address =
            vm_number(vm, nmethod->metadata + (number - 1) * sizeof address, sizeof address);
        const struct method *const method = method_find(jvm, address, 0);
        if (method && next_bytecode > method->bytecode_count + 1)
            return 0;
        places[count++] =
            method ? method_place(jvm, method, MAXIMUM(next_bytecode, 1) - 1) : (struct place){0};
        if (scope == 0)
            return address == nmethod->method ? count : 0;
    }
    return 0;
}
