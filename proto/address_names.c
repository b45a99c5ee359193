#include "proto/address_names.h"

#include "proto/names.h"

#include <errno.h>
#include <string.h>

enum { NOT_OFFERED = -1, AMBIGUOUS = -2 };

static uint64_t key_of(const struct address_names *names, uint64_t address)
{
    return names->are_file_addresses && address < MADE_UP_START ? frame_offset(address) : address;
}

/* Null if it is not wanted. */
static int32_t *find_slot(const struct address_names *names, uint64_t address)
{
    const uint64_t key = key_of(names, address);
    const int32_t index = names->error ? -1 : table_find(&names->wanted, &key, sizeof key);
    return index < 0 ? NULL : (int32_t *)names->found.data + index;
}

void address_names_want(struct address_names *names, uint64_t address)
{
    const uint64_t key = key_of(names, address);
    if (names->error || find_slot(names, address))
        return;
    if (table_intern(&names->wanted, &key, sizeof key) < 0 ||
        buffer_append(&names->found, &(int32_t){NOT_OFFERED}, sizeof(int32_t)) < 0)
        names->error = -ENOMEM;
}

void address_names_offer(struct address_names *names, uint64_t address, const char *name)
{
    int32_t *const slot = find_slot(names, address);
    if (!slot || *slot == AMBIGUOUS)
        return;
    if (*slot == NOT_OFFERED) {
        *slot = table_intern(&names->names, name, strlen(name) + 1);
        names->error = MINIMUM(*slot, 0);
    } else if (strcmp(table_key(&names->names, (size_t)*slot), name) != 0) {
        *slot = AMBIGUOUS;
    }
}

const char *address_names_find(const struct address_names *names, uint64_t address)
{
    const int32_t *const slot = find_slot(names, address);
    return slot && *slot >= 0 ? table_key(&names->names, (size_t)*slot) : NULL;
}

void address_names_free(struct address_names *names)
{
    table_free(&names->wanted);
    buffer_free(&names->found);
    table_free(&names->names);
}
