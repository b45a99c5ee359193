/* The test JIT's machine code. Each function is f(next, argument), and calls next(argument,
 * argument). */
#pragma once

#include <elf.h>
#include <stdint.h>

enum { JIT_MACHINE = EM_X86_64 };

static const uint8_t code_with_frame_pointer[] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0x48, 0x89, 0xf8, /* mov %rdi, %rax */
    0x48, 0x89, 0xf7, /* mov %rsi, %rdi */
    0xff, 0xd0,       /* call *%rax */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};

static const uint8_t code_without_frame_pointer[] = {
    0x55,                   /* push %rbp */
    0x48, 0x83, 0xec, 0x20, /* sub $32, %rsp */
    0x31, 0xed,             /* xor %ebp, %ebp */
    0x48, 0x89, 0xf8,       /* mov %rdi, %rax */
    0x48, 0x89, 0xf7,       /* mov %rsi, %rdi */
    0xff, 0xd0,             /* call *%rax */
    0x48, 0x83, 0xc4, 0x20, /* add $32, %rsp */
    0x5d,                   /* pop %rbp */
    0xc3,                   /* ret */
};

/* The unwind table of the second: alignments and return column, then the instructions of its CIE
 * and its FDE. */
static const uint8_t table_factors[] = {1, 0x78, 16};
static const uint8_t table_at_entry[] = {0x0c, 7, 8, 0x90, 1};
static const uint8_t table_instructions[] = {0x41, 0x0e, 16, 0x86, 2,    0x44, 0x0e, 48,
                                             0x4e, 0x0e, 16, 0x41, 0x0e, 8,    0xc6};
