/* The test JIT's machine code. Each function is f(next, argument), and calls next(argument,
 * argument). */
#pragma once

#include <elf.h>
#include <stdint.h>

enum { JIT_MACHINE = EM_AARCH64 };

static const uint8_t code_with_frame_pointer[] = {
    0xfd, 0x7b, 0xbe, 0xa9, /* stp x29, x30, [sp, #-32]! */
    0xfd, 0x03, 0x00, 0x91, /* mov x29, sp */
    0xe2, 0x03, 0x00, 0xaa, /* mov x2, x0 */
    0xe0, 0x03, 0x01, 0xaa, /* mov x0, x1 */
    0x40, 0x00, 0x3f, 0xd6, /* blr x2 */
    0xfd, 0x7b, 0xc2, 0xa8, /* ldp x29, x30, [sp], #32 */
    0xc0, 0x03, 0x5f, 0xd6, /* ret */
};

static const uint8_t code_without_frame_pointer[] = {
    0xfd, 0x7b, 0xbe, 0xa9, /* stp x29, x30, [sp, #-32]! */
    0x1d, 0x00, 0x80, 0xd2, /* mov x29, #0 */
    0xe2, 0x03, 0x00, 0xaa, /* mov x2, x0 */
    0xe0, 0x03, 0x01, 0xaa, /* mov x0, x1 */
    0x40, 0x00, 0x3f, 0xd6, /* blr x2 */
    0xfd, 0x7b, 0xc2, 0xa8, /* ldp x29, x30, [sp], #32 */
    0xc0, 0x03, 0x5f, 0xd6, /* ret */
};

/* The unwind table of the second: alignments and return column, then the instructions of its CIE
 * and its FDE. */
static const uint8_t table_factors[] = {4, 0x78, 30};
static const uint8_t table_at_entry[] = {0x0c, 31, 0};
static const uint8_t table_instructions[] = {0x41, 0x0e, 32,   0x9d, 4,    0x9e,
                                             3,    0x45, 0xde, 0xdd, 0x0e, 0};
