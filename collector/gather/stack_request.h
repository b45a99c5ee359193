/* Asking a thread for its own stack. The answer comes with the target's samples. */
#pragma once

#include "collector/channel/signal_value.h"

struct target;
struct target_thread;

/* All zeros is none. */
struct stack_request {
    bool is_open;
    uint16_t slot; /* when it was made: a thread may gain or lose one at any drain */
    int number;    /* the target's own */
};

/* The request must be closed. It stays so if the thread cannot be asked just now. */
void stack_request_open(struct target *target, struct stack_request *request,
                        struct target_thread *thread, enum urgency urgency);
/* `withdrawn` if it was not answered, and need not be. */
void stack_request_end(struct target *target, struct stack_request *request, bool withdrawn);
