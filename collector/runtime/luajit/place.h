/* Where in the Lua program a trace begins. */
#pragma once

#include "collector/base/proc.h"

enum { LUAJIT_PLACE_BYTES_MAX = 640 };

/* Writes "TRACE app.lua:12\nFILE\n12". */
bool luajit_describe_place(struct process_memory memory, uint64_t prototype, uint64_t bytecode,
                           char text[LUAJIT_PLACE_BYTES_MAX]);
