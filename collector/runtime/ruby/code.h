/* What a traced frame holds, and reading the instruction sequence that it names. All of this is
 * safe in a signal handler. */
#pragma once

#include "collector/runtime/ruby/objects.h"

enum { RUBY_ADDRESS_BITS = 44, RUBY_SPARE_BITS = 64 - RUBY_ADDRESS_BITS };

/* Addresses are reused, so a fingerprint of what they held tells whether it is still there. */
struct ruby_place {
    uint64_t method;      /* its entry; 0 for code that is in no method */
    uint64_t iseq;        /* 0 in the method's own frame */
    uint64_t pc_words;    /* this and the next keep only their low RUBY_SPARE_BITS in a frame */
    uint64_t fingerprint; /* the sum of the method's and the code's */
};

static inline struct pprofd_frame ruby_place_to_frame(struct ruby_place place)
{
    return (struct pprofd_frame){place.method / 8 | place.pc_words << RUBY_ADDRESS_BITS,
                                 place.iseq / 8 | place.fingerprint << RUBY_ADDRESS_BITS, NULL};
}

static inline struct ruby_place ruby_frame_to_place(const struct pprofd_frame *frame)
{
    const uint64_t mask = (UINT64_C(1) << RUBY_ADDRESS_BITS) - 1;
    return (struct ruby_place){(frame->id & mask) * 8, (frame->detail & mask) * 8,
                               frame->id >> RUBY_ADDRESS_BITS, frame->detail >> RUBY_ADDRESS_BITS};
}

/* No two definitions in a process's life have the same serial number. */
static inline uint64_t ruby_method_fingerprint(uint64_t owner, const void *definition)
{
    return hash_word(hash_word(owner) + member_64(definition, RUBY_DEFINITION_SERIAL));
}

/* Of a body's first RUBY_BODY_LOCATION_END bytes, and for code that runs once, of its names. */
uint64_t ruby_code_fingerprint(struct ruby_reader reader, const void *body);

struct ruby_body {
    uint64_t words[RUBY_BODY_BYTES_MAX / sizeof(uint64_t)];
};

bool ruby_read_body(struct ruby_reader reader, uint64_t iseq, struct ruby_body *body);
/* Returns as ruby_read_string does. */
int ruby_read_path(struct ruby_reader reader, const void *body, char *text, size_t size);
/* 0 if it is not known. */
int ruby_read_line(struct ruby_reader reader, const struct ruby_body *body, uint64_t pc_words);
