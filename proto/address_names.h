/* Names for addresses where no file can be read, as for a store or a pprof file. Each location that
 * is held there is offered, and an address gets a name only if all those at it agree. */
#pragma once

#include "proto/table.h"

/* Zeroed, it wants nothing. */
struct address_names {
    /* Set it first, if the addresses offered are each file's own. One that is asked for may then be
     * in a mapping that a profile has moved, as proto/names.c does when two overlap. */
    bool are_file_addresses;
    struct table wanted;
    struct buffer found; /* for each of those, an int32_t: its number in `names`, or negative */
    struct table names;
    int error; /* the first: 0 or -ENOMEM */
};

void address_names_want(struct address_names *names, uint64_t address);
/* The name is the physical function's. It is copied. */
void address_names_offer(struct address_names *names, uint64_t address, const char *name);
/* Null if none was offered, or more than one. */
const char *address_names_find(const struct address_names *names, uint64_t address);
void address_names_free(struct address_names *names);
