/* Running every unit's line program would take seconds in a large file. So this looks for the bytes
 * of the instruction that sets an address. Other bytes that look the same do no harm unless the
 * next few happen to be a function's address. */
#include "collector/symbol/shared_starts.h"

#include <dwarf.h>

enum { OPCODE_BYTES = 3 };

static int add_starts(struct array *addresses, struct scanner scanner, uint8_t address_size)
{
    const uint8_t set_address[OPCODE_BYTES] = {0, 1 + address_size, DW_LNE_set_address};
    const size_t size_before = addresses->size;
    for (const uint8_t *found;
         (found = memmem(scanner.at, scanner.left, set_address, sizeof set_address));) {
        scanner_skip(&scanner, (size_t)(found - scanner.at) + sizeof set_address);
        const uint64_t address = scanner_unsigned(&scanner, address_size);
        if (!scanner.failed && array_append(addresses, &address, sizeof address) < 0) {
            addresses->size = size_before;
            return -ENOMEM;
        }
    }
    return 0;
}

static void keep_repeated(struct array *array)
{
    uint64_t *const addresses = array->data;
    const size_t count = BUFFER_COUNT(array, uint64_t);
    size_t kept = 0;
    if (count > 0)
        qsort(addresses, count, sizeof *addresses, compare_words);
    for (size_t i = 1; i < count; i++)
        if (addresses[i] == addresses[i - 1] && (kept == 0 || addresses[kept - 1] != addresses[i]))
            addresses[kept++] = addresses[i];
    array->size = kept * sizeof *addresses;
    array_trim(array);
}

static void read_starts(struct shared_starts *starts, struct dwarf_file *file)
{
    const size_t instruction_bytes = OPCODE_BYTES + file->address_size;
    struct scanner scanner;
    while (starts->next_offset + instruction_bytes <= file->sections[DEBUG_LINE].size &&
           debug_job_continues(file->job) &&
           dwarf_file_peek(file, DEBUG_LINE, starts->next_offset, SECTION_PEEK_MAX, &scanner) &&
           scanner.left >= instruction_bytes &&
           debug_job_check(file->job, add_starts(&starts->addresses, scanner, file->address_size)))
        starts->next_offset += scanner.left - (instruction_bytes - 1);
    if (file->sections[DEBUG_LINE].stored.encoding != ENCODING_PLAIN)
        section_unload(&file->sections[DEBUG_LINE]);
    starts->complete = file->job->error == 0;
    if (starts->complete)
        keep_repeated(&starts->addresses);
}

bool shared_starts_hold(struct shared_starts *starts, struct dwarf_file *file, uint64_t address)
{
    if (!starts->complete)
        read_starts(starts, file);
    return starts->complete && starts->addresses.size > 0 &&
           bsearch(&address, starts->addresses.data, BUFFER_COUNT(&starts->addresses, uint64_t),
                   sizeof address, compare_words);
}
