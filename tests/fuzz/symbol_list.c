/* The symbol route's list of addresses: reading always moves on, and stays within the text. */
#include "web/symbol.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_pointer) char *text = strndup((const char *)data, size);
    uint64_t address;
    for (const char *cursor = text, *before = text; symbol_next_address(&cursor, &address);
         before = cursor)
        assert(address != 0 && cursor > before && cursor <= text + size);
    return 0;
}
