/* See abi.h. */
#pragma once

#define OLDEST_VERSION "GLIBC_2.2.5"
#define SPAWN_VERSION "GLIBC_2.15"
#define CONDITION_VERSION "GLIBC_2.3.2"
#define SIZED(head, tail) head##m##tail
#define TIMED_SYMBOL(name) #name
#define HAS_TIME32 0
#define TICK_INTERRUPTS_WAITS 0
#define WAIT_FUNCTIONS(X)
