/* See arch.h. */
#pragma once

#define ARCH_NAME "AArch64"
#define BY_WORD_SIZE(if_64, if_32) (if_64)
#define ARCH_ELF_CLASS ELFCLASS64
#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_R_SYM ELF64_R_SYM
#define ARCH_R_TYPE ELF64_R_TYPE
#define ARCH_RELOCATION Elf64_Rela
#define ARCH_DT_RELOCATIONS(ending) DT_RELA##ending
#define ARCH_AUDIT AUDIT_ARCH_AARCH64
#define ARCH_TLS_VECTOR_WORD 0
#define ARCH_FUNCTION_ALIAS(name, to) name ":\nhint 34 /* bti c */\nb " to
