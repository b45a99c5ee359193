/* How LuaJIT 2.1's objects begin, where references have 64 bits. It installs no header that has
 * them, so the tests compare what is read with what jit.util says. */
#pragma once

#include "collector/base/common.h"

enum { LUAJIT_STRING = 4, LUAJIT_COROUTINE = 6, LUAJIT_PROTOTYPE = 7, LUAJIT_TRACE = 9 };

enum { LUAJIT_STRING_HEAD_BYTES = 24, LUAJIT_INSTRUCTION_BYTES = 4 };

/* lua_State */
struct luajit_coroutine {
    uint64_t next;
    uint8_t marked, type, function_id, status;
    uint64_t global;
};

/* GCtrace */
struct luajit_trace_object {
    uint64_t next;
    uint8_t marked, type;
    uint64_t unread[6];
    uint64_t prototype;
    uint64_t bytecode;
    uint32_t instruction;
    uint32_t code_size;
    uint64_t code;
    uint32_t loop_offset;
    uint16_t child_count;
    uint16_t spill_bytes;
    uint16_t number;
};

/* In jit_State. */
struct luajit_trace_list {
    uint64_t traces;
    uint32_t free_number;
    uint32_t count;
};

/* GCproto, whole. Its bytecode follows. */
struct luajit_prototype {
    uint64_t next;
    uint8_t marked, type, parameter_count, frame_size;
    uint32_t instruction_count;
    uint64_t unread[6];
    uint64_t chunk_name;
    uint32_t first_line;
    uint32_t line_count;
    uint64_t lines;
    uint64_t upvalue_names;
    uint64_t variable_names;
};

/* MCLink, at the start of each area of machine code. */
struct luajit_area_head {
    uint64_t previous;
    uint64_t size;
};
