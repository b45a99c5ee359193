/* Any file that a host may ask to run: reading it ends, stays in bounds and keeps errno. */
#include "collector/base/program_file.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(close_fd) const int fd = memfd_create("program", 0);
    const ssize_t written = write(fd, data, size);
    assert(written == (ssize_t)size);
    struct program_file program;
    errno = 0;
    const int error = program_file_read(fd, &program);
    assert(error == 0 && memchr(program.interpreter, '\0', sizeof program.interpreter));
    assert((program.kind == PROGRAM_SCRIPT) == (size >= 2 && memcmp(data, "#!", 2) == 0));
    const bool found = program_file_has_symbol(fd, &program, "sigaction");
    assert(errno == 0 && (!found || memmem(data, size, "sigaction", sizeof "sigaction")));
    return 0;
}
