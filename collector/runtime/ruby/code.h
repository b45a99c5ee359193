/* What a traced frame holds, and reading the instruction sequence that it names. All of this is
 * safe in a signal handler. */
#pragma once

#include "collector/runtime/ruby/objects.h"

enum {
    RUBY_ADDRESS_BITS = 44, /* in words */
    RUBY_SPARE_BITS = 64 - RUBY_ADDRESS_BITS,
    RUBY_UNMAPPED_WORDS = 8192, /* no object has so low an address */
};

/* Addresses are reused, so a fingerprint of what they held tells whether it is still there. */
struct ruby_place {
    uint64_t method;      /* its entry; 0 for code that is in no method */
    uint64_t iseq;        /* 0 in the method's own frame */
    uint64_t pc_words;    /* a frame keeps only its low RUBY_SPARE_BITS */
    uint64_t fingerprint; /* the sum of the method's and the code's */
};

/* An address that is 0 leaves room for more of the fingerprint. */
static inline struct pprofd_frame ruby_place_to_frame(struct ruby_place place)
{
    const uint64_t more = (place.fingerprint >> RUBY_SPARE_BITS) % RUBY_UNMAPPED_WORDS;
    return (struct pprofd_frame){
        (place.method ? place.method / 8 : more) | place.pc_words << RUBY_ADDRESS_BITS,
        (place.iseq ? place.iseq / 8 : more) | place.fingerprint << RUBY_ADDRESS_BITS, NULL};
}

static inline uint64_t ruby_frame_address(uint64_t word)
{
    const uint64_t words = word % (UINT64_C(1) << RUBY_ADDRESS_BITS);
    return words < RUBY_UNMAPPED_WORDS ? 0 : words * 8;
}

/* Without the fingerprint. To check one, make the frame again with it. */
static inline struct ruby_place ruby_frame_to_place(const struct pprofd_frame *frame)
{
    return (struct ruby_place){ruby_frame_address(frame->id), ruby_frame_address(frame->detail),
                               frame->id >> RUBY_ADDRESS_BITS, 0};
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
