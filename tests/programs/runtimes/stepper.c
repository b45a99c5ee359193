/* A runtime that claims one function, and steps over it by a list of its own. */
#include "tests/programs/commands.h"

#include <pprofd.h>

enum { DEPTH = 3, MARK = 0x5eed };
enum way { WHOLE, DECLINED, FAILED, ROOTED, UNNAMED, STUCK };

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern const char __start_claimed[], __stop_claimed[];

/* It lies in the frame that it is about. */
struct activation {
    uintptr_t mark, pc, sp, fp;
};

static struct activation *volatile activations[DEPTH];
static volatile enum way way;
static volatile bool asleep;

static void native(int depth);

__attribute__((noinline, section("claimed"))) static void compiled(int depth)
{
    struct activation own = {MARK, (uintptr_t)__builtin_return_address(0),
                             (uintptr_t)__builtin_dwarf_cfa(),
                             *(const uintptr_t *)__builtin_frame_address(0)};
    activations[depth] = &own;
    native(depth + 1);
    activations[depth] = NULL;
    *(volatile uintptr_t *)&own.mark = 0;
}

__attribute__((noinline)) static void native_leaf(void)
{
    char line[8];
    if (asleep)
        read_line(line, sizeof line);
    else
        burn(0.1);
}

__attribute__((noinline)) static void native(int depth)
{
    if (depth < DEPTH)
        compiled(depth);
    else
        native_leaf();
    __asm__ volatile("");
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    (void)context;
    uintptr_t words[2];
    const struct pprofd_range ranges[] = {{(uintptr_t)&activations[0], sizeof words[0]},
                                          {16, sizeof words[1]}};
    if (request->read_many(request, ranges, 2, words) != 1 ||
        request->read_many(request, ranges, 1, words) != 1 || !request->registers->sp)
        abort();
    for (int depth = DEPTH - 1; words[0] && depth >= 0; depth--)
        if (activations[depth])
            request->frames[request->count++] = (struct pprofd_frame){
                (uintptr_t)activations[depth], (uint64_t)depth | way << 8, NULL};
    return PPROFD_TRACE_SUCCESS;
}

static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    (void)context, (void)capacity;
    ranges[0] = (struct pprofd_range){(uintptr_t)__start_claimed,
                                      (uintptr_t)__stop_claimed - (uintptr_t)__start_claimed};
    return 1;
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *request)
{
    (void)context;
    struct pprofd_registers *const registers = request->registers;
    const struct pprofd_frame *note = request->notes;
    while (note < request->notes + request->note_count && note->id < registers->sp)
        note++;
    if (request->interrupted || note == request->notes + request->note_count)
        return PPROFD_TRACE_EMPTY;
    const uint64_t depth = note->detail & 0xff, sampled_way = note->detail >> 8;
    if (sampled_way == DECLINED)
        return PPROFD_TRACE_EMPTY;
    if (sampled_way != UNNAMED)
        request->frames[request->count++] = (struct pprofd_frame){depth, 0, NULL};
    if (sampled_way == STUCK)
        return PPROFD_TRACE_SUCCESS;
    uintptr_t words[4];
    for (size_t i = 0; i < 4; i++)
        if (request->read_stack(request, note->id + i * sizeof *words, &words[i]) < 0)
            return PPROFD_TRACE_FAILURE;
    if (words[0] != MARK || (sampled_way == FAILED && depth == 1))
        return PPROFD_TRACE_FAILURE;
    registers->pc = sampled_way == ROOTED && depth == 1 ? 0 : words[1];
    registers->sp = words[2];
    registers->fp = words[3];
    return PPROFD_TRACE_SUCCESS;
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    (void)context;
    info->inlined = frame->id == 1 && info->depth == 0;
    (void)snprintf(info->name, sizeof info->name, "%s%d", info->inlined ? "inlined" : "script",
                   (int)frame->id);
    return 0;
}

static const struct pprofd_tracer tracer = {sizeof tracer,
                                            "Test",
                                            .trace = trace,
                                            .describe = describe,
                                            .flags = PPROFD_TRACER_NOTES | PPROFD_TRACER_ANY_THREAD,
                                            .claim = claim,
                                            .step = step};

static long add(NO_ARGUMENT)
{
    return pprofd_add_tracer(&tracer);
}

/* As a program that was built before there was a `claim` would. */
static long add_old(NO_ARGUMENT)
{
    struct pprofd_tracer old = tracer;
    old.size = offsetof(struct pprofd_tracer, claim);
    old.flags = 0;
    return pprofd_add_tracer(&old);
}

static long add_half(NO_ARGUMENT)
{
    struct pprofd_tracer half = tracer;
    half.claim = NULL;
    return pprofd_add_tracer(&half);
}

__attribute__((noinline)) static long run(long wanted)
{
    way = (enum way)wanted;
    native(0);
    return 0;
}

static long sleep_within(NO_ARGUMENT)
{
    asleep = true;
    report_done(0);
    return run(WHOLE);
}

int main(void)
{
    static const struct command commands[] = {{"add", add},
                                              {"add_old", add_old},
                                              {"add_half", add_half},
                                              {"run", run},
                                              {"sleep", sleep_within}};
    return obey(commands, sizeof commands / sizeof *commands);
}
