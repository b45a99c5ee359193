#include "collector/runtime/runtimes.h"

#include "collector/runtime/cpython/runtime.h"
#include "collector/runtime/generated/runtime.h"
#include "collector/runtime/go/runtime.h"
#include "collector/runtime/hotspot/runtime.h"
#include "collector/runtime/luajit/runtime.h"
#include "collector/runtime/perl/runtime.h"
#include "collector/runtime/php/runtime.h"
#include "collector/runtime/ruby/runtime.h"
#include "collector/runtime/unproven.h"
#include "collector/runtime/v8/runtime.h"

#include <errno.h>

#define ENTRY(number, runtime) [number] = IS_PROVEN(number) ? &(runtime) : &unproven_runtime

static const struct runtime *const list[BUILT_IN_COUNT] = {
    ENTRY(BUILT_IN_GENERATED, generated_runtime),
    ENTRY(BUILT_IN_CPYTHON, cpython_runtime),
    ENTRY(BUILT_IN_GO, go_runtime),
    ENTRY(BUILT_IN_HOTSPOT, hotspot_runtime),
    ENTRY(BUILT_IN_LUAJIT, luajit_runtime),
    ENTRY(BUILT_IN_PERL, perl_runtime),
    ENTRY(BUILT_IN_PHP, php_runtime),
    ENTRY(BUILT_IN_V8, v8_runtime),
    ENTRY(BUILT_IN_RUBY, ruby_runtime),
};

/* Over the runtimes that have a function. */
#define FOR_EACH_RUNTIME(i, function)                                                              \
    for (size_t i = 0; i < BUILT_IN_COUNT; i++)                                                    \
        if (list[i]->function)

static size_t state_offset(size_t index)
{
    size_t offset = 0;
    for (size_t i = 0; i < index; i++)
        offset += ROUND_UP(list[i]->state_size, sizeof(max_align_t));
    return offset;
}

static struct runtime_view view(struct runtimes *runtimes, size_t index)
{
    return (struct runtime_view){&runtimes->process, &runtimes->searches->each[index],
                                 runtimes->states + state_offset(index), (enum built_in)index};
}

int runtimes_open(struct runtimes *runtimes)
{
    if (!runtimes->states)
        runtimes->states = pages_allocate(state_offset(BUILT_IN_COUNT));
    return runtimes->states ? 0 : -ENOMEM;
}

void runtimes_free(struct runtimes *runtimes)
{
    if (!runtimes->states)
        return;
    FOR_EACH_RUNTIME (i, free)
        list[i]->free(view(runtimes, i));
    pages_free(runtimes->states, state_offset(BUILT_IN_COUNT));
    runtimes->states = NULL;
}

bool runtimes_tick(struct runtimes *runtimes)
{
    bool soon = false;
    for (size_t i = 0; i < BUILT_IN_COUNT; i++)
        if (list[i]->tick)
            soon |= list[i]->tick(view(runtimes, i));
        else if (list[i]->refresh)
            list[i]->refresh(view(runtimes, i));
    return soon;
}

void runtimes_refresh(struct runtimes *runtimes)
{
    FOR_EACH_RUNTIME (i, refresh)
        list[i]->refresh(view(runtimes, i));
}

void runtimes_meet_code(struct runtimes *runtimes, int64_t time_ns)
{
    FOR_EACH_RUNTIME (i, seek_code)
        list[i]->seek_code(view(runtimes, i));
    if (runtimes->process.space->claims_are_stale)
        return;
    FOR_EACH_RUNTIME (i, meet_code)
        list[i]->meet_code(view(runtimes, i), time_ns);
}

const char *runtimes_name_code(struct runtimes *runtimes, uint64_t address, int64_t time_ns)
{
    const char *name = NULL;
    FOR_EACH_RUNTIME (i, name_code)
        name = name ? name : list[i]->name_code(view(runtimes, i), address, time_ns);
    return name;
}

const char *runtimes_name_code_late(struct runtimes *runtimes, uint64_t address)
{
    const char *name = NULL;
    FOR_EACH_RUNTIME (i, name_code_late)
        name = name ? name : list[i]->name_code_late(view(runtimes, i), address);
    return name;
}

bool runtimes_have_code_names(struct runtimes *runtimes)
{
    bool any = false;
    if (!runtimes->states)
        return false;
    FOR_EACH_RUNTIME (i, has_code_names)
        any |= list[i]->has_code_names(view(runtimes, i));
    return any;
}

const struct pprofd_tracer *runtimes_tracer(struct runtimes *runtimes, size_t number)
{
    return number < BUILT_IN_COUNT && list[number]->tracer
               ? list[number]->tracer(view(runtimes, number))
               : NULL;
}

bool runtimes_find_loops(struct runtimes *runtimes, size_t number, const frame_t *native,
                         size_t count, bool *is_loop)
{
    if (number >= BUILT_IN_COUNT || !list[number]->is_loop)
        return false;
    const struct runtime_view own = view(runtimes, number);
    for (size_t i = 0; i < count; i++)
        is_loop[i] = list[number]->is_loop(own, native + i, count - i);
    return true;
}

bool runtimes_imply_frames(struct runtimes *runtimes, size_t number, const frame_t *native,
                           size_t count)
{
    if (number >= BUILT_IN_COUNT)
        return false;
    const struct runtime *const runtime = list[number];
    const struct runtime_view own = view(runtimes, number);
    for (size_t i = 0; i < count; i++)
        if (runtime->implies_frames
                ? runtime->implies_frames(own, native[i])
                : runtime->is_loop && runtime->is_loop(own, native + i, count - i))
            return true;
    return false;
}

int runtimes_learn(struct runtimes *runtimes, const struct placement *placement, uint64_t address,
                   rule_receiver *receive, void *receiver)
{
    FOR_EACH_RUNTIME (i, learn)
        if (list[i]->learn(view(runtimes, i), placement, address, receive, receiver) == 0)
            return 0;
    return -ENOENT;
}

const char *runtimes_name_thread(struct runtimes *runtimes, pid_t tid)
{
    const char *name = NULL;
    FOR_EACH_RUNTIME (i, name_thread)
        name = name ? name : list[i]->name_thread(view(runtimes, i), tid);
    return name;
}

int runtimes_amend(struct runtimes *runtimes, const struct raw_stack *stack, struct walk *walk,
                   int end)
{
    FOR_EACH_RUNTIME (i, amend)
        end = list[i]->amend(view(runtimes, i), stack, walk, end);
    return end;
}

bool runtimes_want_chain(struct runtimes *runtimes)
{
    bool any = false;
    FOR_EACH_RUNTIME (i, wants_chain)
        any |= list[i]->wants_chain(view(runtimes, i));
    return any;
}

void runtimes_explain(struct runtimes *runtimes, void (*take)(void *context, const char *comment),
                      void *context)
{
    FOR_EACH_RUNTIME (i, explain)
        list[i]->explain(view(runtimes, i), take, context);
}

void runtimes_inherit(struct runtimes *runtimes, struct runtimes *parent)
{
    for (size_t i = 0; i < BUILT_IN_COUNT; i++)
        if (list[i]->inherit)
            list[i]->inherit(view(runtimes, i), view(parent, i));
        else if (list[i]->refresh)
            list[i]->refresh(view(runtimes, i));
}

void runtimes_pause(struct runtimes *runtimes)
{
    FOR_EACH_RUNTIME (i, pause)
        list[i]->pause(view(runtimes, i));
}
