/* Any file as a module: its headers, symbols, stubs, unwind table, DWARF and compressed sections,
 * or saved names. Every address gets a name, the answers do not depend on what was cached, and
 * they survive being saved. tests/fuzz/seeds/make-symbolizer-seeds makes the seeds. */
#include "collector/symbol/symbolizer.h"
#include "collector/base/clock.h"
#include "collector/symbol/saved_names.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

enum { CODE_ADDRESSES = 16, ADDRESS_COUNT = 20 };

/* Where the seeds have their code, and then their stubs. */
static uint64_t address_at(size_t index)
{
    return index < CODE_ADDRESSES ? 0x1000 + index * 7 : 0x1200 + (index - CODE_ADDRESSES) * 12;
}

static int open_input(void *context, uint64_t serial)
{
    (void)serial;
    return dup(*(const int *)context);
}

static int file_of(const void *bytes, size_t size)
{
    const int fd = memfd_create("module", MFD_CLOEXEC);
    const ssize_t written = write(fd, bytes, size);
    assert(written == (ssize_t)size);
    return fd;
}

static void check_same(struct symbol a, struct symbol b)
{
    if (shortfall_may_pass(a.shortfall) || shortfall_may_pass(b.shortfall))
        return;
    assert(a.count == b.count && a.shortfall == b.shortfall);
    for (uint32_t i = 0; i < a.count; i++) {
        assert(strcmp(a.lines[i].name, b.lines[i].name) == 0);
        assert(strcmp(a.lines[i].system_name, b.lines[i].system_name) == 0);
        assert(strcmp(a.lines[i].file, b.lines[i].file) == 0);
        assert(a.lines[i].line == b.lines[i].line &&
               a.lines[i].start_line == b.lines[i].start_line);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int fd;
    static struct symbolizer *symbolizer;
    static struct module_info module = {.path = "module"};
    if (!symbolizer)
        symbolizer = symbolizer_new(open_input, &fd);
    const int64_t deadline_ns = monotonic_ns() + 2 * SECOND_NS;
    CLEANUP(names_writer_free) struct names_writer writer = {0};
    CLEANUP(buffer_free) struct buffer saved = {0};
    struct symbol symbols[ADDRESS_COUNT];

    fd = file_of(data, size);
    module.serial++;
    for (size_t i = 0; i < ADDRESS_COUNT; i++) {
        const uint64_t address = address_at(i);
        symbols[i] = symbolizer_find(symbolizer, &module, address, deadline_ns);
        assert(symbols[i].count > 0 && symbols[i].shortfall < SHORTFALL_COUNT);
        names_writer_add(&writer, address, symbols[i]);
    }
    module.serial++;
    for (size_t i = ADDRESS_COUNT; i-- > 0;)
        check_same(symbols[i], symbolizer_find(symbolizer, &module, address_at(i), deadline_ns));
    close(fd);

    names_writer_finish(&writer, &saved);
    fd = file_of(saved.data, saved.size);
    module.serial++;
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        check_same(symbols[i], symbolizer_find(symbolizer, &module, address_at(i), deadline_ns));
    close(fd);
    symbolizer_trim(symbolizer);
    return 0;
}
