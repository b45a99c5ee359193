/* The names under which the C and C++ libraries have the functions that are wrapped. Each
 * architecture's file gives:
 *
 *   OLDEST_VERSION     glibc's first symbol version
 *   SPAWN_VERSION      that of today's posix_spawn
 *   CONDITION_VERSION  that of today's condition variables; see x86_64/locks.map
 *   SIZED(head, tail)  a C++ symbol with the letter for size_t between its two parts
 *   TIMED_SYMBOL(name) the symbol of a function that takes a 64-bit time
 *   HAS_TIME32         whether its plain name is another function, which takes a struct timespec32
 *   TICK_INTERRUPTS_WAITS and WAIT_FUNCTIONS(X)   see restarts.h
 */
#pragma once

#include "collector/base/arch.h"

// clang-format off
#include ARCH_HEADER(capture/preload, abi.h)
// clang-format on

#define SYMBOL_TEXT(symbol) ARCH_QUOTED(symbol)
