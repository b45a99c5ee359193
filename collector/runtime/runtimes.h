/* All the runtimes, for one process. See struct runtime for what each function does. */
#pragma once

#include "collector/runtime/runtime.h"

/* What is remembered of files, for all processes. It starts zeroed. */
struct runtime_searches {
    struct symbol_search each[BUILT_IN_COUNT];
};

/* Zero it and set the first two members, then call runtimes_open. */
struct runtimes {
    struct runtime_process process;
    struct runtime_searches *searches;
    char *states;
};

int runtimes_open(struct runtimes *runtimes);
void runtimes_free(struct runtimes *runtimes);

bool runtimes_tick(struct runtimes *runtimes);
void runtimes_refresh(struct runtimes *runtimes);
void runtimes_meet_code(struct runtimes *runtimes, int64_t time_ns);
const char *runtimes_name_code(struct runtimes *runtimes, uint64_t address, int64_t time_ns);
const char *runtimes_name_code_late(struct runtimes *runtimes, uint64_t address);
bool runtimes_have_code_names(struct runtimes *runtimes);
/* `number` is an enum built_in, or else there is none. */
const struct pprofd_tracer *runtimes_tracer(struct runtimes *runtimes, size_t number);
/* Sets `is_loop` for each native frame. False if that runtime does not place its frames so. */
bool runtimes_find_loops(struct runtimes *runtimes, size_t number, const frame_t *native,
                         size_t count, bool *is_loop);
bool runtimes_imply_frames(struct runtimes *runtimes, size_t number, const frame_t *native,
                           size_t count);
int runtimes_learn(struct runtimes *runtimes, const struct placement *placement, uint64_t address,
                   rule_receiver *receive, void *receiver);
const char *runtimes_name_thread(struct runtimes *runtimes, pid_t tid);
int runtimes_amend(struct runtimes *runtimes, const struct raw_stack *stack, struct walk *walk,
                   int end);
bool runtimes_want_chain(struct runtimes *runtimes);
void runtimes_explain(struct runtimes *runtimes, void (*take)(void *context, const char *comment),
                      void *context);
void runtimes_inherit(struct runtimes *runtimes, struct runtimes *parent);
void runtimes_pause(struct runtimes *runtimes);
