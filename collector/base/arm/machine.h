/* See arch.h. */
#pragma once

#define ARCH_NAME "32-bit ARM"
#define BY_WORD_SIZE(if_64, if_32) (if_32)
#define ARCH_ELF_CLASS ELFCLASS32
#define ARCH_ELF_MACHINE EM_ARM
#define ARCH_R_SYM ELF32_R_SYM
#define ARCH_R_TYPE ELF32_R_TYPE
#define ARCH_RELOCATION Elf32_Rel
#define ARCH_DT_RELOCATIONS(ending) DT_REL##ending
#define ARCH_AUDIT AUDIT_ARCH_ARM
#define ARCH_TLS_VECTOR_WORD 0
/* The label is even, so it is entered as ARM code. Adding to the pc can change to Thumb. */
#define ARCH_FUNCTION_ALIAS(name, to)                                                              \
    ".arm\n" name ":\nldr ip, 2f\n1: add pc, pc, ip\n2: .word " to " - (1b + 8)\n" ARM_OWN_MODE
#ifdef __thumb__
#define ARM_OWN_MODE ".thumb"
#else
#define ARM_OWN_MODE ".arm"
#endif
