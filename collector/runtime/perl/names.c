/* Reads a sub's name. Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/perl/perl.h"

enum { WORD = sizeof(uint64_t), ASCII_LIMIT = 0x80 };

static bool read_body(struct pprofd_trace *trace, uint64_t address, uint32_t mask, uint32_t flags,
                      uint64_t *body, size_t size)
{
    uint64_t head[PL_VALUE_BYTES / WORD];
    return trace->read(trace, address, head, sizeof head) == 0 &&
           (member_32(head, PL_VALUE_FLAGS) & (mask | PL_VALUE_TYPE_MASK)) == flags &&
           trace->read(trace, member_64(head, PL_VALUE_BODY), body, size) == 0;
}

/* Perl keeps a name in Latin-1 if it can. */
static bool add_name(struct perl_walk *walk, uint64_t address)
{
    struct pprofd_trace *const trace = walk->trace;
    uint32_t length;
    uint8_t flags, byte;
    const uint64_t text = address + PL_NAME_TEXT;
    if (trace->read(trace, address + PL_NAME_LENGTH, &length, sizeof length) < 0 ||
        trace->read(trace, text + length + 1, &flags, sizeof flags) < 0)
        return false;
    if (flags & PL_NAME_IS_UTF8)
        return name_text_read(&walk->name, trace, text, length);
    for (size_t i = 0; i < MINIMUM(length, (uint32_t)NAME_TEXT_BYTES); i++) {
        if (trace->read(trace, text + i, &byte, sizeof byte) < 0)
            return false;
        const char pair[] = {(char)(0xc0 | byte >> 6), (char)(0x80 | (byte & 0x3f))};
        name_text_add(&walk->name, byte < ASCII_LIMIT ? (const char *)&byte : pair,
                      byte < ASCII_LIMIT ? 1 : sizeof pair);
    }
    return true;
}

/* A package that has been deleted has no name. Perl calls it __ANON__. */
static bool add_package(struct perl_walk *walk, uint64_t address)
{
    uint64_t package[PL_PACKAGE_BYTES / WORD], name = 0;
    if (address != 0 && read_body(walk->trace, address, PL_HASH_HAS_NAME,
                                  PL_HASH_HAS_NAME | PL_VALUE_HASH, package, sizeof package))
        name = member_64(package, PL_PACKAGE_NAME);
    if (name != 0 && member_32(package, PL_PACKAGE_NAME_COUNT) != 0 &&
        walk->trace->read(walk->trace, name, &name, sizeof name) < 0)
        return false;
    if (name == 0)
        NAME_TEXT_ADD(&walk->name, "__ANON__");
    else if (!add_name(walk, name))
        return false;
    NAME_TEXT_ADD(&walk->name, "::");
    return true;
}

/* All of a package's anonymous subs have one name, so their first statements tell them apart. */
static void add_place(struct perl_walk *walk, const void *sub)
{
    uint64_t op;
    if (walk->trace->read(walk->trace, member_64(sub, PL_SUB_START) + PL_OP_TYPE, &op, sizeof op) <
            0 ||
        (op & PL_OP_TYPE_MASK) != walk->load->layout.statement_op)
        return;
    NAME_TEXT_ADD(&walk->name, "[");
    name_text_add_place(&walk->name, &walk->file, member_32(&op, PL_STATEMENT_LINE - PL_OP_TYPE));
    NAME_TEXT_ADD(&walk->name, "]");
}

bool perl_name_sub(struct perl_walk *walk, const void *sub)
{
    const uint32_t flags = member_32(sub, PL_SUB_FLAGS);
    uint64_t name = member_64(sub, PL_SUB_GLOB), package = member_64(sub, PL_SUB_PACKAGE);
    uint64_t glob[PL_GLOB_BYTES / WORD];
    if (!(flags & PL_SUB_HAS_NAME)) {
        if (!read_body(walk->trace, name, 0, PL_VALUE_GLOB, glob, sizeof glob))
            return false;
        name = member_64(glob, PL_GLOB_NAME);
        package = member_64(glob, PL_GLOB_PACKAGE);
    }
    walk->name.size = 0;
    if ((!(flags & PL_SUB_IS_LEXICAL) && !add_package(walk, package)) || !add_name(walk, name))
        return false;
    if (flags & PL_SUB_IS_ANONYMOUS)
        add_place(walk, sub);
    return true;
}
