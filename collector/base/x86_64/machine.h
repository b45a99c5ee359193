/* See arch.h. */
#pragma once

#define ARCH_NAME "x86-64"
#define BY_WORD_SIZE(if_64, if_32) (if_64)
#define ARCH_ELF_CLASS ELFCLASS64
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_R_SYM ELF64_R_SYM
#define ARCH_R_TYPE ELF64_R_TYPE
#define ARCH_RELOCATION Elf64_Rela
#define ARCH_DT_RELOCATIONS(ending) DT_RELA##ending
#define ARCH_AUDIT AUDIT_ARCH_X86_64
#define ARCH_TLS_VECTOR_WORD 1
#define ARCH_FUNCTION_ALIAS(name, to) name ":\nendbr64\njmp " to
