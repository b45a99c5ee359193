/* Any file as a module: its headers, symbols, stubs, unwind table, DWARF and compressed sections,
 * or saved names. Every address gets a name, the answers do not depend on what was cached, and
 * they survive being saved. tests/fuzz/seeds/make-symbolizer-seeds makes the seeds. */
#include "collector/symbol/symbolizer.h"
#include "collector/base/clock.h"
#include "collector/symbol/saved_names.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { CODE_ADDRESSES = 16, ADDRESS_COUNT = 20 };

/* Where the seeds have their code, and then their stubs. */
static uint64_t address_at(size_t index)
{
    return index < CODE_ADDRESSES ? 0x1000 + index * 7 : 0x1200 + (index - CODE_ADDRESSES) * 12;
}

/* The input is its own split DWARF too, through links to this descriptor. */
#define INPUT_FD 100
#define INPUT_PATH "/proc/self/fd/100"

static char directory[] = "/tmp/pprofd-fuzz-XXXXXX";
static const char *const links[] = {"module.dwp", "seed.dwo"};
static struct module_info module;

static void remove_links(void)
{
    CLEANUP(close_fd) const int fd = open(directory, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        unlinkat(fd, links[i], 0);
    rmdir(directory);
}

static void make_links(void)
{
    const bool made = mkdtemp(directory) != NULL;
    assert(made);
    CLEANUP(close_fd) const int fd = open(directory, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        const int error = symlinkat(INPUT_PATH, fd, links[i]);
        assert(error == 0);
    }
    snprintf(module.path, sizeof module.path, "%s/module", directory);
    atexit(remove_links);
}

static int open_input(void *context, uint64_t serial)
{
    (void)context, (void)serial;
    return dup(INPUT_FD);
}

static void set_input(const void *bytes, size_t size)
{
    CLEANUP(close_fd) const int fd = memfd_create("module", MFD_CLOEXEC);
    const ssize_t written = write(fd, bytes, size);
    assert(written == (ssize_t)size);
    dup2(fd, INPUT_FD);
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
    static bool has_links;
    if (!has_links)
        make_links();
    has_links = true;
    /* LeakSanitizer cannot see into a live one's mappings. */
    struct symbolizer *const symbolizer = symbolizer_new(open_input, NULL);
    const int64_t deadline_ns = monotonic_ns() + 2 * SECOND_NS;
    CLEANUP(names_writer_free) struct names_writer writer = {0};
    CLEANUP(buffer_free) struct buffer saved = {0};
    struct symbol symbols[ADDRESS_COUNT];

    set_input(data, size);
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

    names_writer_finish(&writer, &saved);
    set_input(saved.data, saved.size);
    module.serial++;
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        check_same(symbols[i], symbolizer_find(symbolizer, &module, address_at(i), deadline_ns));
    symbolizer_trim(symbolizer);
    symbolizer_free(symbolizer);
    return 0;
}
