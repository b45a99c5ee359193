/* Writes the ELF object that describes one function to the GDB JIT interface. */
#pragma once

#ifdef __aarch64__
#include "tests/programs/runtimes/jit_aarch64.h"
#else
#include "tests/programs/runtimes/jit_x86_64.h"
#endif

#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* How the unwind table gives the function's address: as V8, LuaJIT and compilers do. */
enum pointer_encoding { POINTER_ABSOLUTE = 0x00, POINTER_IN_TEXT = 0x23, POINTER_RELATIVE = 0x1c };

enum { TEXT = 1, EH_FRAME, SYMTAB, STRTAB, SECTION_COUNT };

#define SECTION_NAMES "\0.text\0.eh_frame\0.symtab\0.strtab"

struct jit_object {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    Elf64_Sym symbols[2];
    uint8_t eh_frame[96];
    char strings[sizeof SECTION_NAMES + 32];
};

static inline uint8_t *put(uint8_t *to, uint64_t number, size_t size)
{
    return mempcpy(to, &number, size);
}

/* `address` is where the table will be. */
static inline void write_table(uint8_t *table, uint64_t address, uint64_t code,
                               enum pointer_encoding encoding)
{
    uint8_t *to = mempcpy(table + 8, "\1zR", 4);
    to = mempcpy(to, table_factors, sizeof table_factors);
    to = put(put(to, 1, 1), encoding, 1);
    uint8_t *const fde = mempcpy(to, table_at_entry, sizeof table_at_entry);
    put(table, (uint64_t)(fde - table) - 4, 4);

    to = put(fde + 4, (uint64_t)(fde + 4 - table), 4);
    const size_t width = encoding == POINTER_IN_TEXT ? 4 : 8;
    const uint64_t base = encoding == POINTER_IN_TEXT    ? code
                          : encoding == POINTER_RELATIVE ? address + (uint64_t)(to - table)
                                                         : 0;
    to = put(put(to, code - base, width), sizeof code_without_frame_pointer, width);
    to = mempcpy(put(to, 0, 1), table_instructions, sizeof table_instructions);
    put(fde, (uint64_t)(to - fde) - 4, 4);
}

#define SECTION(name, type, member)                                                                \
    .sh_name = (name), .sh_type = (type), .sh_offset = offsetof(struct jit_object, member),        \
    .sh_size = sizeof object->member

static inline void write_object(struct jit_object *object, uint64_t address, uint64_t code,
                                const char *name, enum pointer_encoding encoding)
{
    *object = (struct jit_object){
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_REL,
                   .e_machine = JIT_MACHINE,
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct jit_object, sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = SECTION_COUNT,
                   .e_shstrndx = STRTAB},
        .sections = {[TEXT] = {1, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, code,
                               .sh_size = sizeof code_without_frame_pointer},
                     [EH_FRAME] = {SECTION(7, SHT_PROGBITS, eh_frame)},
                     [SYMTAB] = {SECTION(17, SHT_SYMTAB, symbols), .sh_link = STRTAB, .sh_info = 1,
                                 .sh_entsize = sizeof(Elf64_Sym)},
                     [STRTAB] = {SECTION(25, SHT_STRTAB, strings)}},
        .symbols[1] = {sizeof SECTION_NAMES, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), .st_shndx = TEXT,
                       .st_size = sizeof code_without_frame_pointer},
        .strings = SECTION_NAMES,
    };
    (void)snprintf(object->strings + sizeof SECTION_NAMES,
                   sizeof object->strings - sizeof SECTION_NAMES, "%s", name);
    write_table(object->eh_frame, address + offsetof(struct jit_object, eh_frame), code, encoding);
}
