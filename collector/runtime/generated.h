/* What is known of this process's generated code, from its perf map, the GDB JIT interface and
 * pprofd_name_code. Nothing is looked for until a sample has met such code. All but
 * generated_follow is for the collector. */
#pragma once

#include "collector/base/ring.h"
#include "collector/runtime/code_map.h"
#include "collector/unwind/address_space.h"

struct generated_status {
    bool met_lately;          /* a sample has been in generated code */
    bool churning;            /* addresses have lately been reused */
    const char *refused_path; /* of a perf map that is not trusted, or null */
};

/* Gives it the ring of struct code_notice. */
void generated_follow(struct ring *notices);

/* Call it whenever the collector wakes. */
void generated_tick(struct address_space *space);
/* A sample of that time has met generated code: learns what it can of all that came before. */
void generated_meet(struct address_space *space, int64_t time_ns);

/* Learns what is new, if a sample has ever met generated code. */
void generated_refresh(struct address_space *space);

const struct code_map *generated_names(void);
struct generated_status generated_status(void);

/* Other names than GDB's are kept, as they are in a forked child, since the runtime will not repeat
 * them. */
void generated_stopped(void);
