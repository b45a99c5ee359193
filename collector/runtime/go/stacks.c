#include "collector/runtime/go/stacks.h"

#include <string.h>

_Static_assert(sizeof(struct go_load) <= sizeof(struct runtime_load), "a load holds it");

/* Moves past an instruction that begins so, and gives the 32 bits that it ends with. */
#define TAKE(code, bytes, operand) take(code, bytes, sizeof(bytes) - 1, operand)

static bool take(const uint8_t **code, const char *bytes, size_t size, int32_t *operand)
{
    if (memcmp(*code, bytes, size) != 0)
        return false;
    *code += size;
    if (operand) {
        memcpy(operand, *code, sizeof *operand);
        *code += sizeof *operand;
    }
    return true;
}

/* In a library the offset is in the global offset table, and a linker may make that a constant. */
static bool take_g(struct process_memory memory, uint64_t address, const uint8_t **code,
                   int64_t *offset)
{
    const uint8_t *const start = *code;
    int32_t operand;
    if (TAKE(code, "\x64\x48\x8b\x04\x25", &operand)) { /* mov %fs:N, %rax */
        *offset = operand;
        return true;
    }
    if (TAKE(code, "\x48\xc7\xc1", &operand)) /* mov $N, %rcx */
        *offset = operand;
    else if (!TAKE(code, "\x48\x8b\x0d", &operand) || /* mov N(%rip), %rcx */
             process_read(memory, address + (uint64_t)(*code - start) + (uint64_t)operand, offset,
                          sizeof *offset) != sizeof *offset)
        return false;
    return TAKE(code, "\x64\x48\x8b\x01", NULL); /* mov %fs:(%rcx), %rax */
}

bool go_stacks_identify(struct process_memory memory, uint64_t top_of_stack,
                        struct runtime_load *load)
{
    uint8_t bytes[32];
    const uint8_t *code = bytes;
    struct go_load go;
    int32_t own_offset;
    /* mov N(%rax), %rax, three times; ret */
    if (process_read(memory, top_of_stack, bytes, sizeof bytes) != sizeof bytes ||
        !take_g(memory, top_of_stack, &code, &go.g_offset) || !TAKE(&code, "\x48\x8b\x40", NULL))
        return false;
    go.m_offset = *code++;
    if (!TAKE(&code, "\x48\x8b\x80", &own_offset) || !TAKE(&code, "\x48\x8b\x40\x08\xc3", NULL))
        return false;
    go.own_offset = (uint32_t)own_offset;
    memcpy(load->bytes, &go, sizeof go);
    /* The offset is 0 until the library has been relocated. */
    return go.g_offset != 0;
}
