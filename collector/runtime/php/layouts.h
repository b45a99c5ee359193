/* Where each version of PHP keeps what the tracer reads, in bytes, on a 64-bit processor and
 * without thread safety. tests/programs/runtimes/php/layouts.c checks them against a version's
 * headers. */
#pragma once

#include <stdint.h>

/* The same in every version. */
enum {
    PHP_TABLE_DATA = 16, /* whose first word is the first value */
    PHP_MODULE_API = 4,
    PHP_GLOBALS_BAILOUT = 416,

    PHP_CALL_INSTRUCTION = 0, /* a call is a zend_execute_data */
    PHP_CALL_RESULT = 16,
    PHP_CALL_FUNCTION = 24,
    PHP_CALL_THIS = 32,
    PHP_CALL_INFO = 40,
    PHP_CALL_ARGUMENT_COUNT = 44,
    PHP_CALL_PREVIOUS = 48,
    PHP_CALL_BYTES = 56,
    PHP_CALL_TYPE_MASK = 0xff, /* of `this` */
    PHP_CALL_TOP = 1 << 17,    /* C made the call */

    PHP_FUNCTION_TYPE = 0,
    PHP_FUNCTION_NAME = 8,
    PHP_FUNCTION_CLASS = 16,
    PHP_FUNCTION_INTERNAL = 1,
    PHP_FUNCTION_USER = 2,
    PHP_FUNCTION_EVAL = 4,
    PHP_FUNCTION_FLAGS = 4,
    PHP_FUNCTION_IS_CLOSURE = 1 << 22,
    PHP_FUNCTION_IS_FAKE_CLOSURE = 1 << 23, /* made from a function that has a name */

    PHP_INSTRUCTION_LINE = 24,
    PHP_INSTRUCTION_BYTES = 32,
    PHP_CLASS_NAME = 8,
    PHP_OBJECT_CLASS = 16,
    PHP_GENERATOR_CALL = 56,
    PHP_GENERATOR_DELEGATE = 152, /* the one that it yields from */

    PHP_TYPE_STRING = 6,
    PHP_TYPE_OBJECT = 8,
    PHP_STRING_TYPE = 4,
    PHP_STRING_FLAGS = 0x3f0,
    PHP_STRING_HASH = 8, /* 0 until it is needed */
    PHP_STRING_LENGTH = 16,
    PHP_STRING_DATA = 24,
};

struct php_layout {
    uint32_t api;          /* ZEND_MODULE_API_NO */
    uint16_t current_call; /* in the globals */
    struct {
        uint16_t instruction_count, instructions, file, first_line; /* the last lies furthest */
    } function;
    uint8_t names_closures; /* by where they were written */
};

static const struct php_layout php_layouts[] = {
    {.api = 20220829, .current_call = 488, .function = {80, 88, 152, 160}},     /* 8.2 */
    {.api = 20230831, .current_call = 488, .function = {76, 80, 144, 152}},     /* 8.3 */
    {.api = 20240924, .current_call = 488, .function = {96, 104, 168, 176}, 1}, /* 8.4 */
    {.api = 20250925, .current_call = 512, .function = {96, 104, 168, 176}, 1}, /* 8.5 */
};
