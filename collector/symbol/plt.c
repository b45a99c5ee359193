#include "collector/symbol/plt.h"

#include <string.h>

enum { RELOCATION_BATCH = 1024, RELOCATIONS_MAX = 8 << 20 };
enum { X86_SHORT_STUB = 8, X86_LONG_STUB = 16, ARM_INSTRUCTION = 4, ARM_STUB_INSTRUCTIONS = 5 };

static bool read_code(const struct image *image, uint64_t address, void *bytes, size_t size)
{
    const struct extent extent = image_extent_at(image, address);
    memset(bytes, 0, size);
    return extent.size > 0 &&
           image_read(image, extent.offset, bytes, MINIMUM(size, extent.size)) == 0;
}

/* [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip). Returns the slot, or 0. */
static uint64_t x86_slot(const struct image *image, uint64_t start, uint64_t address)
{
    uint8_t code[X86_LONG_STUB + 8];
    if (!read_code(image, start, code, sizeof(code)))
        return 0;
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += memcmp(code + at, "\x41\xbb", 2) == 0 ? 6 : 0;
    at += code[at] == 0xf2;
    if (memcmp(code + at, "\xff\x25", 2) != 0)
        return 0;
    int32_t displacement;
    memcpy(&displacement, code + at + 2, sizeof(displacement));
    at += 6;
    /* Only a lazy stub, which goes on with a push, has code after its jump. */
    if (address - start >= at && code[at] != 0x68)
        return 0;
    return start + at + (uint64_t)(int64_t)displacement;
}

/* [bti c] adrp x16, page; ldr x17, [x16, offset]; add x16, ...; [autia1716] br x17. */
static uint64_t arm_slot(const struct image *image, uint64_t address)
{
    const uint32_t bti_c = 0xd503245f, br_x17 = 0xd61f0220;
    uint64_t start = address - address % ARM_INSTRUCTION;
    uint32_t code[2];
    if (read_code(image, start, code, sizeof(code)) && code[0] == bti_c)
        start += ARM_INSTRUCTION;
    for (int back = 0; back < ARM_STUB_INSTRUCTIONS; back++, start -= ARM_INSTRUCTION) {
        if (!read_code(image, start, code, sizeof(code)) || (back > 0 && code[0] == br_x17))
            return 0;
        if ((code[0] & 0x9f00001f) != 0x90000010 || (code[1] & 0xffc003ff) != 0xf9400211)
            continue;
        const uint64_t sign = 1 << 20;
        const uint64_t pages =
            (((code[0] >> 5 & 0x7ffff) << 2 | (code[0] >> 29 & 3)) ^ sign) - sign;
        return ((start >> 12) + pages) * 4096 + (code[1] >> 10 & 0xfff) * sizeof(uint64_t);
    }
    return 0;
}

static uint64_t slot_of(const struct image *image, uint64_t address)
{
    if (image->machine == EM_AARCH64)
        return arm_slot(image, address);
    if (image->machine != EM_X86_64)
        return 0;
    const uint64_t slot = x86_slot(image, address - address % X86_SHORT_STUB, address);
    return slot ? slot : x86_slot(image, address - address % X86_LONG_STUB, address);
}

static bool target_of(const Elf64_Rela *relocation, struct plt_target *target)
{
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case R_X86_64_JUMP_SLOT:
    case R_X86_64_GLOB_DAT:
    case R_AARCH64_JUMP_SLOT:
    case R_AARCH64_GLOB_DAT:
        *target = (struct plt_target){.symbol = ELF64_R_SYM(relocation->r_info)};
        return target->symbol != 0;
    case R_X86_64_IRELATIVE:
    case R_AARCH64_IRELATIVE:
        *target = (struct plt_target){.resolver = (uint64_t)relocation->r_addend};
        return true;
    default:
        return false;
    }
}

/* `allowed` counts down the relocations that may still be read, however many tables there are. */
static bool find_relocation(const struct image *image, struct extent table, uint64_t slot,
                            size_t *allowed, struct plt_target *target)
{
    Elf64_Rela entries[RELOCATION_BATCH];
    const size_t count = MINIMUM(table.size / sizeof(*entries), *allowed);
    *allowed -= count;
    for (size_t done = 0; done < count; done += RELOCATION_BATCH) {
        const size_t batch = MINIMUM(count - done, RELOCATION_BATCH);
        if (image_read(image, table.offset + done * sizeof(*entries), entries,
                       batch * sizeof(*entries)) < 0)
            return false;
        for (size_t i = 0; i < batch; i++)
            if (entries[i].r_offset == slot)
                return target_of(&entries[i], target);
    }
    return false;
}

static bool in_plt_section(const struct image *image, uint64_t address)
{
    for (size_t i = 0; i < image->section_count; i++) {
        const Elf64_Shdr *const section = &image->sections[i];
        const char *const name = image_section_name(image, section);
        if (address - section->sh_addr < section->sh_size &&
            (strncmp(name, ".plt", strlen(".plt")) == 0 || strcmp(name, ".iplt") == 0))
            return true;
    }
    return false;
}

bool plt_find(const struct image *image, struct extent relocations, uint64_t address,
              struct plt_target *target)
{
    if (image->section_count > 0 && !in_plt_section(image, address))
        return false;
    const uint64_t slot = slot_of(image, address);
    if (slot == 0)
        return false;
    size_t allowed = RELOCATIONS_MAX;
    /* Without sections only these prove a stub: ordinary code jumps through the other slots too. */
    if (find_relocation(image, relocations, slot, &allowed, target))
        return true;
    for (size_t i = 0; i < image->section_count; i++) {
        const Elf64_Shdr *const section = &image->sections[i];
        if (section->sh_type == SHT_RELA && (section->sh_flags & SHF_ALLOC) &&
            find_relocation(image, section_extent(section), slot, &allowed, target))
            return true;
    }
    return false;
}
