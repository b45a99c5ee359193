#include "collector/symbol/dynamic.h"

#include "collector/symbol/elf_records.h"

enum { DYNAMIC_ENTRIES_MAX = 1024, HASH_WORDS_MAX = 16 << 20, HASH_BATCH = 1024 };

/* glibc adds the bias to some entries, and to none of a read-only section such as the vDSO's. */
static struct extent extent_of(const struct image *image, uint64_t address, uint64_t bias)
{
    if (address == 0)
        return (struct extent){0};
    const struct extent extent = image_extent_at(image, address);
    return extent.size > 0 ? extent : image_extent_at(image, address - bias);
}

static uint32_t highest_bucket(const struct image *image, uint64_t offset, uint32_t count)
{
    uint32_t highest = 0, buckets[HASH_BATCH];
    for (uint32_t done = 0; done < count; done += HASH_BATCH) {
        const size_t batch = MINIMUM(count - done, HASH_BATCH);
        if (image_read(image, offset + done * sizeof(*buckets), buckets, batch * sizeof(*buckets)))
            return 0;
        for (size_t i = 0; i < batch; i++)
            highest = MAXIMUM(highest, buckets[i]);
    }
    return highest;
}

/* The last symbol ends the chain that starts last. */
static uint64_t count_by_gnu_hash(const struct image *image, struct extent table)
{
    struct {
        uint32_t bucket_count, first_symbol, bloom_count, bloom_shift;
    } header;
    if (image_read(image, table.offset, &header, sizeof(header)) < 0 ||
        header.bucket_count > HASH_WORDS_MAX)
        return 0;
    const uint64_t buckets =
        table.offset + sizeof(header) + (uint64_t)header.bloom_count * image_address_size(image);
    const uint64_t chains = buckets + header.bucket_count * sizeof(uint32_t);
    const uint64_t start = highest_bucket(image, buckets, header.bucket_count);
    if (start < header.first_symbol)
        return header.first_symbol;
    for (uint64_t symbol = start; symbol < start + HASH_BATCH; symbol++) {
        uint32_t hash;
        if (image_read(image, chains + (symbol - header.first_symbol) * sizeof(hash), &hash,
                       sizeof(hash)) < 0)
            break;
        if (hash & 1)
            return symbol + 1;
    }
    return 0;
}

static uint64_t count_symbols(const struct image *image, struct extent hash, struct extent gnu_hash)
{
    uint32_t header[2]; /* buckets, then chains: one for each symbol */
    if (hash.size > 0 && image_read(image, hash.offset, header, sizeof(header)) == 0)
        return header[1];
    return gnu_hash.size > 0 ? count_by_gnu_hash(image, gnu_hash) : 0;
}

static struct extent limited(struct extent extent, uint64_t size)
{
    return (struct extent){extent.offset, MINIMUM(extent.size, size)};
}

struct dynamic_tables dynamic_tables_find(const struct image *image, uint64_t bias)
{
    const Elf64_Phdr *const segment = image_segment(image, PT_DYNAMIC);
    Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
    const size_t count = segment ? MINIMUM(segment->p_filesz / elf_record_size(image, ELF_DYNAMIC),
                                           COUNT_OF(entries))
                                 : 0;
    if (!segment || elf_records_read(image, ELF_DYNAMIC, segment->p_offset, 0, entries, count) < 0)
        return (struct dynamic_tables){0};
    uint64_t values[DT_NUM] = {0}, gnu_hash = 0;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        if (entries[i].d_tag == DT_GNU_HASH)
            gnu_hash = entries[i].d_un.d_ptr;
        else if ((uint64_t)entries[i].d_tag < DT_NUM)
            values[entries[i].d_tag] = entries[i].d_un.d_val;
    }
    const uint64_t symbol_count = count_symbols(image, extent_of(image, values[DT_HASH], bias),
                                                extent_of(image, gnu_hash, bias));
    return (struct dynamic_tables){
        limited(extent_of(image, values[DT_SYMTAB], bias),
                symbol_count * elf_record_size(image, ELF_SYMBOL)),
        limited(extent_of(image, values[DT_STRTAB], bias), values[DT_STRSZ]),
        limited(extent_of(image, values[DT_JMPREL], bias), values[DT_PLTRELSZ]),
    };
}
