/* How an ELF file reaches a thread-local variable. The loader chooses where that is, and writes its
 * choice where a relocation tells it to. */
#pragma once

#include "collector/unwind/elf_file.h"

/* What the two words at a reference's address are. */
enum tls_model {
    TLS_NO_REFERENCE,
    TLS_FIXED,      /* it has no address: a program's own variable is at `offset` itself */
    TLS_OFFSET,     /* from the thread pointer */
    TLS_DESCRIPTOR, /* a function; and such an offset, or a pointer to what the next has */
    TLS_INDEX,      /* the module's number, and an offset in its block */
    TLS_MODULE,     /* the module's number alone */
};

struct tls_reference {
    uint64_t address; /* as the file's own tables give it */
    int32_t offset;   /* to be added to any that is there */
    uint8_t model;
    bool is_aarch64;
};

/* `definition` is the variable's symbol if the file defines it, or else null. It may read all the
 * file's relocations. */
struct tls_reference tls_reference_find(struct elf_file *file, const char *name,
                                        const ElfW(Sym) * definition);
