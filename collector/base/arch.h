/* The one place that asks which processor this is. A layer that depends on it has a folder for
 * each, and includes a file from there with ARCH_HEADER. This layer's machine.h gives:
 *
 *   ARCH_NAME                         for messages
 *   BY_WORD_SIZE(if_64, if_32)        one of two values, mostly limits on address space
 *   ARCH_ELF_CLASS, ARCH_ELF_MACHINE  of the programs that can be profiled
 *   ARCH_R_SYM, ARCH_R_TYPE           the parts of a relocation's r_info
 *   ARCH_RELOCATION                   their type, with or without an addend
 *   ARCH_DT_RELOCATIONS(ending)       the tags of their table: its address, SZ and COUNT
 *   ARCH_AUDIT                        the architecture, as a seccomp filter sees it
 *   ARCH_TLS_VECTOR_WORD              where a thread's control block points to its TLS modules
 *   ARCH_FUNCTION_ALIAS(name, to)     assembly for a label `name` that jumps to a function */
#pragma once

#if defined __x86_64__ && defined __LP64__
#define ARCH_FOLDER x86_64
#elif defined __aarch64__ && defined __LP64__
#define ARCH_FOLDER aarch64
#elif defined __arm__ && defined __ARM_PCS_VFP && __ARM_ARCH >= 7
#define ARCH_FOLDER arm
#else
#error "pprofd needs x86-64, AArch64, or ARMv7 with the hard-float ABI"
#endif

#define ARCH_QUOTED(path) #path
#define ARCH_EXPANDED(path) ARCH_QUOTED(path)
// clang-format off
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a path.
#define ARCH_HEADER(layer, name) ARCH_EXPANDED(collector/layer/ARCH_FOLDER/name)
// clang-format on

#include ARCH_HEADER(base, machine.h)
