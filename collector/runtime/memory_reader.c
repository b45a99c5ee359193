#include "collector/runtime/memory_reader.h"

#include <errno.h>

static int read_one(struct pprofd_trace *trace, uintptr_t address, void *bytes, size_t size)
{
    const struct process_memory memory = ((const struct memory_reader *)trace)->memory;
    return process_read(memory, address, bytes, size) == size ? 0 : -EFAULT;
}

static size_t read_many(struct pprofd_trace *trace, const struct pprofd_range *ranges, size_t count,
                        void *bytes)
{
    for (size_t i = 0, done = 0; i < count; done += ranges[i++].size)
        if (read_one(trace, ranges[i].start, (char *)bytes + done, ranges[i].size) < 0)
            return i;
    return count;
}

struct memory_reader memory_reader_make(struct process_memory memory)
{
    return (struct memory_reader){{.read = read_one, .read_many = read_many}, memory};
}
