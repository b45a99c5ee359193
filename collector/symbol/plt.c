#include "collector/symbol/plt.h"

#include "collector/symbol/elf_records.h"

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
static uint64_t aarch64_slot(const struct image *image, uint64_t address)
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

/* What an ARM instruction adds: eight bits, rotated right. */
static uint32_t arm_immediate(uint32_t instruction)
{
    const uint32_t value = instruction & 0xff, rotation = (instruction >> 8 & 0xf) * 2;
    return value >> rotation | value << (32 - rotation) % 32;
}

/* [bx pc, for Thumb callers] add ip, pc, #...; add ip, ip, #... once or twice; ldr pc, [ip, #...]!
 */
static uint64_t arm_slot(const struct image *image, uint64_t address)
{
    const uint32_t add_pc = 0xe28fc, add_ip = 0xe28cc, load_pc = 0xe5bcf, thumb_bx_pc = 0x4778;
    uint64_t start = address - address % ARM_INSTRUCTION;
    uint32_t code[4];
    if (read_code(image, start, code, sizeof(code)) && (code[0] & 0xffff) == thumb_bx_pc &&
        code[1] >> 12 == add_pc)
        start += ARM_INSTRUCTION;
    for (size_t back = 0; back < COUNT_OF(code); back++, start -= ARM_INSTRUCTION) {
        if (!read_code(image, start, code, sizeof(code)) || (back > 0 && code[0] >> 12 == load_pc))
            return 0;
        if (code[0] >> 12 != add_pc)
            continue;
        uint32_t slot = (uint32_t)start + 2 * ARM_INSTRUCTION + arm_immediate(code[0]);
        size_t last = 1;
        for (; last < COUNT_OF(code) - 1 && code[last] >> 12 == add_ip; last++)
            slot += arm_immediate(code[last]);
        return code[last] >> 12 == load_pc ? slot + (code[last] & 0xfff) : 0;
    }
    return 0;
}

static uint64_t slot_of(const struct image *image, uint64_t address)
{
    if (image->machine == EM_AARCH64)
        return aarch64_slot(image, address);
    if (image->machine == EM_ARM)
        return arm_slot(image, address);
    if (image->machine != EM_X86_64)
        return 0;
    const uint64_t slot = x86_slot(image, address - address % X86_SHORT_STUB, address);
    return slot ? slot : x86_slot(image, address - address % X86_LONG_STUB, address);
}

/* ARM's numbers for relocations overlap the others'. */
static bool arm_target_of(const struct image *image, const Elf64_Rela *relocation,
                          struct plt_target *target)
{
    const uint64_t type = ELF64_R_TYPE(relocation->r_info);
    uint32_t resolver;
    if (type == R_ARM_IRELATIVE &&
        read_code(image, relocation->r_offset, &resolver, sizeof resolver)) {
        *target = (struct plt_target){.resolver = image_code_address(image, resolver)};
        return true;
    }
    *target = (struct plt_target){.symbol = ELF64_R_SYM(relocation->r_info)};
    return (type == R_ARM_JUMP_SLOT || type == R_ARM_GLOB_DAT) && target->symbol != 0;
}

static bool target_of(const struct image *image, const Elf64_Rela *relocation,
                      struct plt_target *target)
{
    if (image->machine == EM_ARM)
        return arm_target_of(image, relocation, target);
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
    const size_t count = MINIMUM(table.size / elf_record_size(image, ELF_RELOCATION), *allowed);
    *allowed -= count;
    for (size_t done = 0; done < count; done += RELOCATION_BATCH) {
        const size_t batch = MINIMUM(count - done, RELOCATION_BATCH);
        if (elf_records_read(image, ELF_RELOCATION, table.offset, done, entries, batch) < 0)
            return false;
        for (size_t i = 0; i < batch; i++)
            if (entries[i].r_offset == slot)
                return target_of(image, &entries[i], target);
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
        if (section->sh_type == (image->is_32_bit ? SHT_REL : SHT_RELA) &&
            (section->sh_flags & SHF_ALLOC) &&
            find_relocation(image, section_extent(section), slot, &allowed, target))
            return true;
    }
    return false;
}
