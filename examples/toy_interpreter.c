/* A toy interpreter whose functions appear in pprofd's profiles, among the native ones.
 *
 *     cc -O2 toy_interpreter.c $(pkg-config --cflags --libs pprofd) -o toy && ./toy
 *     go tool pprof -top 'http://127.0.0.1:6060/debug/pprof/profile?seconds=5'
 */
#include <errno.h>
#include <pprofd.h>
#include <stdatomic.h>
#include <stdio.h>

enum operation { RETURN, WORK, CALL, CALL_NATIVE };
enum function_id { SCRIPT, EACH_ROW, CHECKSUM, FUNCTION_COUNT };

struct instruction {
    enum operation operation;
    int argument;
};

static const struct function {
    const char *name;
    int first_line; /* each instruction has a line of its own */
    struct instruction code[3];
} functions[FUNCTION_COUNT] = {
    [SCRIPT] = {"script", 1, {{CALL_NATIVE, EACH_ROW}, {RETURN, 0}}},
    [EACH_ROW] = {"each_row", 10, {{CALL, CHECKSUM}, {RETURN, 0}}},
    [CHECKSUM] = {"checksum", 20, {{WORK, 100000}, {WORK, 300000}, {RETURN, 0}}},
};

/* The tracer interrupts its own thread at any instruction, so what it reads is atomic, and a call
 * is filled in before it is counted. */
struct call {
    enum function_id function;
    _Atomic int position;
    const void *entered_at; /* in the first call that each interpret() runs: one of its locals */
};

enum { CALLS_MAX = 64 };

/* This model of thread-local storage never allocates, as others may at a thread's first use. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    struct call calls[CALLS_MAX];
    _Atomic int depth;
} stack;

static void push(enum function_id function, const void *entered_at)
{
    stack.calls[stack.depth] = (struct call){function, 0, entered_at};
    stack.depth++;
}

void interpret(enum function_id function);
void native_for_each(enum function_id callback);

__attribute__((noinline)) void native_for_each(enum function_id callback)
{
    for (volatile int row = 0; row < 10; row++)
        interpret(callback);
}

__attribute__((noinline)) void interpret(enum function_id function)
{
    const int base = stack.depth;
    push(function, &base);
    while (stack.depth > base) {
        struct call *const call = &stack.calls[stack.depth - 1];
        const struct instruction next = functions[call->function].code[call->position];
        if (next.operation == CALL) {
            push((enum function_id)next.argument, NULL);
            continue;
        }
        for (volatile int i = 0; next.operation == WORK && i < next.argument; i++)
            continue;
        if (next.operation == CALL_NATIVE)
            native_for_each((enum function_id)next.argument);
        if (next.operation != RETURN)
            call->position++;
        else if (--stack.depth > base)
            stack.calls[stack.depth - 1].position++;
    }
}

/* In a signal handler: only numbers are copied. */
static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    (void)context;
    for (int i = stack.depth - 1; i >= 0; i--) {
        if (request->count == request->capacity)
            return PPROFD_TRACE_OVERFLOW;
        const struct call *const call = &stack.calls[i];
        request->frames[request->count++] =
            (struct pprofd_frame){call->function, (uint64_t)call->position, call->entered_at};
    }
    return request->count > 0 ? PPROFD_TRACE_SUCCESS : PPROFD_TRACE_EMPTY;
}

/* Later, on the profiler's thread. */
static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    (void)context;
    if (frame->id >= FUNCTION_COUNT)
        return -ENOENT;
    (void)snprintf(info->name, sizeof info->name, "%s", functions[frame->id].name);
    (void)snprintf(info->file, sizeof info->file, "rows.toy");
    info->line = functions[frame->id].first_line + (int)frame->detail;
    return 0;
}

int main(void)
{
    const struct pprofd_tracer tracer = {
        .size = sizeof tracer, .name = "Toy", .trace = trace, .describe = describe};
    if (pprofd_add_tracer(&tracer) < 0)
        return 1;
    pprofd_start(NULL); /* unless PPROFD_LISTEN has started it already */
    for (;;)
        interpret(SCRIPT);
}
