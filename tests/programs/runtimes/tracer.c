/* A tracer that gives whatever result it is told to. */
#include "tests/programs/commands.h"

#include <pprofd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static volatile enum pprofd_trace_result result = PPROFD_TRACE_EMPTY;
static volatile size_t count;
static volatile int prepared;
static volatile double delay_seconds;
static const void *volatile anchor;
static volatile bool is_child;
static bool read_in_child;

static int prepare(void *context)
{
    prepared++;
    return context ? -EDOM : 0;
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    char byte;
    if (is_child) {
        const struct pprofd_range range = {(uintptr_t)&is_child, sizeof is_child};
        request->read_many(request, &range, 1, &read_in_child);
        _exit(0);
    }
    if (context || !prepared || request->tid != gettid() ||
        request->read(request, 16, &byte, 1) != -EFAULT ||
        request->read(request, (uintptr_t) "x", &byte, 1) != 0 || byte != 'x')
        abort();
    if (delay_seconds > 0)
        burn(delay_seconds);
    for (; request->count < count && request->count < request->capacity; request->count++)
        request->frames[request->count] = (struct pprofd_frame){request->count, count, anchor};
    return result;
}

/* The third frame has no name, and the second's would forge a file if it could. */
static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    (void)context;
    (void)snprintf(info->name, sizeof info->name, "frame%c%d", frame->id == 1 ? '\n' : ' ',
                   (int)frame->id);
    return frame->id == 2 ? -ENOENT : 0;
}

static long add(long unprepared)
{
    const struct pprofd_tracer tracer = {sizeof tracer, "Test", (void *)unprepared,
                                         prepare,       trace,  .describe = describe};
    return pprofd_add_tracer(&tracer);
}

static long add_with_flags(long flags)
{
    const struct pprofd_tracer tracer = {sizeof tracer, "Test", .trace = trace,
                                         .describe = describe, .flags = (uint64_t)flags};
    return pprofd_add_tracer(&tracer);
}

__attribute__((noinline)) static void native_leaf(void)
{
    burn(0.1);
}

__attribute__((noinline)) static long run(long wanted)
{
    const char local = 0;
    anchor = &local;
    count = wanted == PPROFD_TRACE_OVERFLOW ? SIZE_MAX : 3;
    result = (enum pprofd_trace_result)wanted;
    native_leaf();
    result = PPROFD_TRACE_EMPTY;
    anchor = NULL;
    return prepared;
}

/* Its own work is counted in rounds, since the thread's clock runs on in the tracer. */
static long slow(long microseconds)
{
    burn(0.3); /* long enough to be given a perf event */
    delay_seconds = (double)microseconds / 1e6;
    for (volatile long i = 0; i < 30000000; i++)
        continue;
    delay_seconds = 0;
    return 0;
}

/* Returns whether the tracer of a child that no fork handler saw has changed this process. */
static long trace_in_bare_child(NO_ARGUMENT)
{
    int status;
    const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        is_child = true;
        void *volatile block = malloc(1 << 24);
        free(block);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    return read_in_child;
}

int main(void)
{
    static const struct command commands[] = {{"add", add},
                                              {"flags", add_with_flags},
                                              {"run", run},
                                              {"slow", slow},
                                              {"bare", trace_in_bare_child}};
    return obey(commands, sizeof commands / sizeof *commands);
}
