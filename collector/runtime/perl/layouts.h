/* Where each version of Perl keeps what the tracer reads, in bytes, on a 64-bit processor and with
 * threads. tests/programs/runtimes/perl/layouts.c checks them against a version's headers. */
#pragma once

#include <stdint.h>

/* The same in every version. Perl's own names are in the test; its headers use the prefix PERL_. */
enum {
    PL_INTERPRETER_STATEMENT = 208, /* a statement is a COP */
    PL_INTERPRETER_LEVEL = 224,     /* a level is a PERL_SI */

    PL_LEVEL_CONTEXTS = 8,
    PL_LEVEL_OUTER = 16,
    PL_LEVEL_TOP = 32,
    PL_LEVEL_TOP_CALL = 40, /* of a sub, a format or an eval */
    PL_LEVEL_TYPE = 44,
    PL_LEVEL_BYTES = 48,
    PL_LEVEL_OF_SORT = 3,

    PL_CONTEXT_CALLER = 16, /* its statement */
    PL_CONTEXT_RETURN = 48,
    PL_CONTEXT_SUB = 72,
    PL_CONTEXT_BYTES = 104,
    PL_CONTEXT_TYPE_MASK = 0xf,
    PL_CONTEXT_OF_SORT = 0,
    PL_CONTEXT_OF_BLOCK = 2,
    PL_CONTEXT_OF_SUB = 9,
    PL_CONTEXT_OF_FORMAT = 10,
    PL_CONTEXT_OF_EVAL = 11,
    PL_CONTEXT_OF_DEFER = 13,
    PL_SUB_IN_REGEX = 0x40,
    PL_SUB_IS_ENCLOSING = 0x80, /* the block in a regex is a part of that sub */
    PL_EVAL_OF_BLOCK = 0x40 | 0x80,

    PL_OP_TYPE = 32,
    PL_OP_TYPE_MASK = 0x1ff,
    PL_STATEMENT_LINE = 36,
    PL_STATEMENT_FILE = 48,

    PL_VALUE_BODY = 0,
    PL_VALUE_FLAGS = 12,
    PL_VALUE_BYTES = 16,
    PL_VALUE_TYPE_MASK = 0xff,
    PL_VALUE_GLOB = 9,
    PL_VALUE_HASH = 12,
    PL_VALUE_SUB = 13,
    PL_VALUE_FORMAT = 14,
    PL_HASH_HAS_NAME = 0x2000000,

    PL_SUB_PACKAGE = 32,
    PL_SUB_START = 40,
    PL_SUB_ROOT = 48,
    PL_SUB_GLOB = 56, /* or its name */
    PL_SUB_FILE = 64,
    PL_SUB_SEQUENCE = 88,
    PL_SUB_FLAGS = 92,
    PL_SUB_BYTES = 96,
    PL_SUB_IS_ANONYMOUS = 0x80,
    PL_SUB_OWNS_GLOB = 0x400,
    PL_SUB_HAS_NAME = 0x8000,
    PL_SUB_IS_LEXICAL = 0x10000,

    PL_GLOB_NAME = 32,
    PL_GLOB_PACKAGE = 40,
    PL_GLOB_BYTES = 48,
    PL_PACKAGE_NAME = 32, /* or an array of them */
    PL_PACKAGE_NAME_COUNT = 60,
    PL_PACKAGE_BYTES = 64,
    PL_NAME_LENGTH = 4, /* a name is a HEK: its text, a NUL and its flags follow */
    PL_NAME_TEXT = 8,
    PL_NAME_IS_UTF8 = 1,
};

struct perl_layout {
    uint8_t version;
    uint16_t top_catch; /* in the interpreter; the bottom one follows it */
    uint16_t statement_op, eval_block_op;
};

static const struct perl_layout perl_layouts[] = {
    {.version = 36, .top_catch = 760, .statement_op = 195, .eval_block_op = 347},
    {.version = 38, .top_catch = 776, .statement_op = 198, .eval_block_op = 350},
    {.version = 40, .top_catch = 776, .statement_op = 198, .eval_block_op = 350},
    {.version = 42, .top_catch = 776, .statement_op = 202, .eval_block_op = 354},
    {.version = 44, .top_catch = 776, .statement_op = 202, .eval_block_op = 354},
};
