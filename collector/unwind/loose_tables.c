#include "collector/unwind/loose_tables.h"

#include <string.h>

enum { WORD = sizeof(uintptr_t), SEARCH_ENTRY_BYTES = 2 * sizeof(int32_t) };
enum { FUNCTION_BYTES_MAX = 16 << 20, RECORD_BYTES_MAX = 1 << 20 };

/* The DW_EH_PE_ values. */
enum {
    FORMAT_MASK = 0x0f,
    FORMAT_WORD = 0x00,
    FORMAT_ULEB128 = 0x01,
    FORMAT_UDATA2 = 0x02,
    FORMAT_UDATA4 = 0x03,
    FORMAT_UDATA8 = 0x04,
    FORMAT_SDATA2 = 0x0a,
    FORMAT_SDATA4 = 0x0b,
    FORMAT_SDATA8 = 0x0c,
    RELATIVE_TO_NOTHING = 0x00,
    RELATIVE_TO_ITSELF = 0x10,
    RELATIVE_TO_TEXT = 0x20,
};

struct function {
    uint64_t start;
    uint64_t owner; /* 0 once it is removed */
    uint32_t size;
    uint32_t offset; /* of its struct image */
};

/* libunwind is told that `words` lie just after the function. They hold a search table of one
 * entry, a CIE and an FDE. */
struct image {
    uint64_t address;
    uint64_t size;
    uint64_t words[];
};

/* Reading past the end gives zeros and sets `failed`. */
struct span {
    const uint8_t *next;
    const uint8_t *limit;
    bool failed;
};

/* What is kept of a CIE. */
struct common_part {
    struct span factors; /* the alignments and the return column */
    struct span instructions;
    uint8_t version;
    uint8_t encoding;
    bool has_data;
    bool signal_frame;
};

static size_t span_size(struct span span)
{
    return (size_t)(span.limit - span.next);
}

static struct span take_span(struct span *span, uint64_t size)
{
    const uint8_t *const first = span->next;
    span->failed |= size > span_size(*span);
    span->next += MINIMUM(size, span_size(*span));
    return (struct span){first, span->next, span->failed};
}

static uint64_t take_fixed(struct span *span, size_t size)
{
    uint64_t value = 0;
    const struct span bytes = take_span(span, size);
    memcpy(&value, bytes.next, span_size(bytes));
    return value;
}

static uint64_t take_leb128(struct span *span)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const uint64_t byte = take_fixed(span, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

static uint64_t take_encoded(struct span *span, uint64_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case FORMAT_WORD:
        return take_fixed(span, WORD);
    case FORMAT_UDATA8:
    case FORMAT_SDATA8:
        return take_fixed(span, 8);
    case FORMAT_UDATA4:
        return take_fixed(span, 4);
    case FORMAT_SDATA4:
        return (uint64_t)(int32_t)take_fixed(span, 4);
    case FORMAT_UDATA2:
        return take_fixed(span, 2);
    case FORMAT_SDATA2:
        return (uint64_t)(int16_t)take_fixed(span, 2);
    case FORMAT_ULEB128:
        return take_leb128(span);
    default:
        span->failed = true;
        return 0;
    }
}

static struct span take_record(struct span *section)
{
    const uint64_t size = take_fixed(section, 4);
    section->failed |= size > RECORD_BYTES_MAX;
    return take_span(section, size);
}

static bool read_augmentation(struct span letters, struct span data, struct common_part *common)
{
    while (span_size(letters) > 0) {
        const uint64_t letter = take_fixed(&letters, 1);
        if (letter == 'R')
            common->encoding = (uint8_t)take_fixed(&data, 1);
        else if (letter == 'P')
            take_encoded(&data, take_fixed(&data, 1));
        else if (letter == 'L')
            take_fixed(&data, 1);
        else if (letter == 'S')
            common->signal_frame = true;
        else if (letter != 'B' && letter != 'G') /* pointer keys and memory tags */
            return false;
    }
    return !data.failed;
}

/* `record` is what follows the CIE's id. */
static bool read_common_part(struct span record, struct common_part *common)
{
    *common = (struct common_part){.version = (uint8_t)take_fixed(&record, 1)};
    struct span letters = take_span(&record, strnlen((const char *)record.next, span_size(record)));
    take_fixed(&record, 1);
    if (common->version == 4) { /* adds only the sizes of an address and a segment */
        common->version = 3;
        record.failed |= take_fixed(&record, 2) != WORD;
    }

    common->factors = record;
    take_leb128(&record);
    take_leb128(&record);
    /* libunwind takes the return column for an index, unchecked. Version 1 has it in one byte. */
    record.failed |=
        (common->version == 1 ? take_fixed(&record, 1) : take_leb128(&record)) >= REGISTER_COUNT;
    common->factors.limit = record.next;

    common->has_data = span_size(letters) > 0;
    if (common->has_data &&
        (take_fixed(&letters, 1) != 'z' ||
         !read_augmentation(letters, take_span(&record, take_leb128(&record)), common)))
        return false;
    common->instructions = record;
    return !record.failed && (common->version == 1 || common->version == 3);
}

static uint8_t *put_number(uint8_t *to, uint64_t value, size_t size)
{
    return mempcpy(to, &value, size);
}

static uint8_t *put_span(uint8_t *to, struct span span)
{
    return mempcpy(to, span.next, span_size(span));
}

/* Its memory is zero, and at least IMAGE_FIXED_BYTES larger than the spans. */
enum { IMAGE_FIXED_BYTES = sizeof(struct image) + 64 };

static void write_image(struct image *image, const struct function *function,
                        const struct common_part *common, struct span instructions)
{
    uint8_t *const first = (uint8_t *)image->words;
    uint8_t *const cie = first + SEARCH_ENTRY_BYTES;
    uint8_t *to = put_number(cie + 8, common->version, 1);
    to = (uint8_t *)stpcpy((char *)to, common->signal_frame ? "zRS" : "zR") + 1;
    to = put_span(to, common->factors);
    to = put_number(put_number(to, 1, 1), FORMAT_WORD, 1);
    uint8_t *const fde = put_span(to, common->instructions);
    put_number(cie, (uint64_t)(fde - cie) - 4, 4);

    to = put_number(fde + 4, (uint64_t)(fde + 4 - cie), 4);
    to = put_number(put_number(to, function->start, WORD), function->size, WORD);
    to = put_span(put_number(to, 0, 1), instructions);
    put_number(fde, (uint64_t)(to - fde) - 4, 4);

    image->address = ROUND_UP(function->start + function->size, WORD);
    put_number(put_number(first, function->start - image->address, 4), (uint64_t)(fde - first), 4);
}

static bool add_function(struct loose_tables *set, struct function function,
                         const struct common_part *common, struct span instructions)
{
    const size_t size = ROUND_UP(IMAGE_FIXED_BYTES + span_size(common->factors) +
                                     span_size(common->instructions) + span_size(instructions),
                                 sizeof(uint64_t));
    function.offset = (uint32_t)set->bytes.size;
    struct image *const image =
        set->bytes.size + size <= LOOSE_TABLES_BYTES_MAX ? buffer_extend(&set->bytes, size) : NULL;
    if (!image)
        return false;
    image->size = size - sizeof *image;
    write_image(image, &function, common, instructions);
    return buffer_append(&set->functions, &function, sizeof function) == 0;
}

static struct span section_from(const struct eh_frame_section *section, uint64_t offset)
{
    return (struct span){section->bytes + MINIMUM(offset, section->size),
                         section->bytes + section->size, false};
}

static bool add_record(struct loose_tables *set, const struct eh_frame_section *section,
                       struct span record, uint64_t owner)
{
    const uint64_t offset = (uint64_t)(record.next - section->bytes);
    const uint64_t distance = take_fixed(&record, 4);
    struct common_part common;
    if (distance == 0 || distance > offset)
        return false;
    struct span from = section_from(section, offset - distance), cie = take_record(&from);
    if (take_fixed(&cie, 4) != 0 || !read_common_part(cie, &common))
        return false;
    const unsigned relation = common.encoding & ~(unsigned)FORMAT_MASK;
    const uint64_t base = relation == RELATIVE_TO_ITSELF ? section->address + offset + 4
                          : relation == RELATIVE_TO_TEXT ? section->text_address
                                                         : 0;
    const uint64_t start = section->bias + base + take_encoded(&record, common.encoding);
    const uint64_t size = take_encoded(&record, common.encoding);
    if (common.has_data)
        take_span(&record, take_leb128(&record));
    return !record.failed && relation <= RELATIVE_TO_TEXT && start >> FRAME_OFFSET_BITS == 0 &&
           size > 0 && size <= FUNCTION_BYTES_MAX &&
           add_function(set, (struct function){start, owner, (uint32_t)size, 0}, &common, record);
}

size_t loose_tables_add(struct loose_tables *set, const struct eh_frame_section *section,
                        uint64_t owner)
{
    size_t count = 0;
    struct span rest = {section->bytes, section->bytes + section->size, false};
    while (span_size(rest) > 0 && !rest.failed)
        count += add_record(set, section, take_record(&rest), owner);
    return count;
}

/* Gives what follows a record's id, which is all ones for a CIE. */
static struct span take_debug_record(struct span *section, uint64_t *id)
{
    const uint64_t size = take_fixed(section, 4);
    const bool is_64_bit = size == UINT32_MAX;
    struct span record = take_span(section, is_64_bit ? take_fixed(section, 8) : size);
    *id = take_encoded(&record, is_64_bit ? FORMAT_SDATA8 : FORMAT_SDATA4);
    return record;
}

/* The linker gives the address 0 to the functions that it has discarded. */
bool loose_tables_add_debug_frame(struct loose_tables *set, const struct eh_frame_section *section,
                                  uint64_t address)
{
    for (struct span rest = section_from(section, 0); span_size(rest) > 0 && !rest.failed;) {
        uint64_t id;
        struct span record = take_debug_record(&rest, &id);
        const uint64_t start = take_fixed(&record, WORD), size = take_fixed(&record, WORD);
        if (id == UINT64_MAX || start == 0 || address - section->bias - start >= size)
            continue;
        struct span from = section_from(section, id);
        const struct span cie = take_debug_record(&from, &id);
        struct common_part common;
        if (id != UINT64_MAX || !read_common_part(cie, &common))
            return false;
        if (common.has_data)
            take_span(&record, take_leb128(&record));
        const struct function function = {section->bias + start, 1, (uint32_t)size, 0};
        return !record.failed && size <= FUNCTION_BYTES_MAX &&
               add_function(set, function, &common, record);
    }
    return false;
}

static struct image *image_of(const struct loose_tables *set, const struct function *function)
{
    return (struct image *)((uint8_t *)set->bytes.data + function->offset);
}

static void close_gaps(struct loose_tables *set)
{
    struct function *const functions = set->functions.data;
    size_t count = 0, used = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&set->functions, struct function); i++) {
        if (functions[i].owner == 0)
            continue;
        const struct image *const image = image_of(set, &functions[i]);
        const size_t size = sizeof *image + image->size;
        memmove((uint8_t *)set->bytes.data + used, image, size);
        functions[count] = functions[i];
        functions[count++].offset = (uint32_t)used;
        used += size;
    }
    set->functions.size = count * sizeof *functions;
    set->bytes.size = used;
    set->removed = 0;
}

void loose_tables_remove(struct loose_tables *set, const uint64_t *owners, size_t owner_count)
{
    struct function *const functions = set->functions.data;
    const size_t count = BUFFER_COUNT(&set->functions, struct function);
    for (size_t i = 0; owner_count > 0 && i < count; i++)
        if (bsearch(&functions[i].owner, owners, owner_count, sizeof *owners, compare_words)) {
            functions[i].owner = functions[i].size = 0;
            set->removed++;
        }
    if (set->removed > count / 2)
        close_gaps(set);
}

static bool read_image(void *context, uint64_t address, uint64_t *word)
{
    const struct image *const image = context;
    if (address - image->address > image->size - WORD)
        return false;
    *word = 0;
    memcpy(word, (const uint8_t *)image->words + (address - image->address), WORD);
    return true;
}

bool loose_tables_find(const struct loose_tables *set, uint64_t address,
                       struct unwind_tables *tables)
{
    const struct function *const functions = set->functions.data;
    for (size_t i = BUFFER_COUNT(&set->functions, struct function); i-- > 0;) {
        if (address - functions[i].start >= functions[i].size)
            continue;
        struct image *const image = image_of(set, &functions[i]);
        *tables = (struct unwind_tables){.start = functions[i].start,
                                         .limit = image->address + image->size,
                                         .search_base = image->address,
                                         .search_table = image->address,
                                         .search_count = 1,
                                         .read = read_image,
                                         .context = image};
        return true;
    }
    return false;
}

void loose_tables_free(struct loose_tables *set)
{
    buffer_free(&set->functions);
    buffer_free(&set->bytes);
    set->removed = 0;
}
