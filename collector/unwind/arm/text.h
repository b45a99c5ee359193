/* A window on a module's code, or on generated code. Nothing in it is trusted. */
#pragma once

#include "collector/unwind/arm/decoder.h"

enum { ARM_CHUNK_BYTES = 512 };

/* Fill in the first five members, and zero the rest. */
struct arm_text {
    /* Fills all of `bytes`, which never cross a page, or fails. */
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
    uint32_t start;
    uint32_t limit;
    uint32_t instructions_left; /* that may be decoded */
    bool is_filled;
    uint32_t address;
    uint8_t bytes[ARM_CHUNK_BYTES + ARM_WINDOW_BYTES];
};

/* ARM_WINDOW_BYTES from an address, until the next call; zeros where there is no code. */
const uint8_t *arm_text_bytes(struct arm_text *text, uint32_t address);

/* These two ignore the address's Thumb bit. */
uint16_t arm_text_halfword(struct arm_text *text, uint32_t address);
uint32_t arm_text_word(struct arm_text *text, uint32_t address);

/* For scanning, where most places are no instruction. It does not count against the budget. */
void arm_text_peek(struct arm_text *text, uint32_t address, struct arm_instruction *instruction);
/* Of a wide Thumb instruction. Just after a constant, it may be wrong. */
bool arm_text_is_second_half(struct arm_text *text, uint32_t address);
/* Whether the code at `from` goes straight on to `to`, which is near. */
bool arm_text_runs_to(struct arm_text *text, uint32_t from, uint32_t to);

/* The flow is ARM_UNDEFINED where there is no code, and once no instructions are left. */
void arm_text_decode(struct arm_text *text, uint32_t address, struct arm_instruction *instruction);
