/* What pprofd-push and the process that started it say to each other, over a stream socket. The
 * starter sends its struct settings, and then orders. It shuts its side down to ask for the end. */
#pragma once

#include "collector/base/clock.h"
#include "collector/base/common.h"

#define PUSHER_NAME "pprofd-push"
/* How long it goes on sending after that. */
#define PUSH_FINISH_NS (5 * SECOND_NS)

enum { PUSHED_NAME_MAX = 160 };

enum push_order_kind {
    PUSH_NEWS, /* a chunk follows, whose times follow on from the source's last */
    PUSH_LOSS, /* some news could not be made */
    PUSH_END,  /* the source's run is over, and its number may be used again */
};

struct push_order {
    uint32_t kind;
    uint32_t size;                 /* of what follows */
    uint64_t source;               /* tells apart the runs that are going on */
    char service[PUSHED_NAME_MAX]; /* its name, or empty for that of the settings */
};

enum push_protocol { PUSH_OTLP, PUSH_PYROSCOPE, PUSH_PROTOCOL_COUNT };
enum push_figure { PUSH_SENT, PUSH_DROPPED, PUSH_RETRIES, PUSH_QUEUED_BYTES, PUSH_FIGURE_COUNT };

enum pusher_state { PUSHER_STARTING, PUSHER_FAILED, PUSHER_RUNNING, PUSHER_FINISHED };

struct push_report {
    uint64_t figures[PUSH_FIGURE_COUNT][PUSH_PROTOCOL_COUNT];
    enum pusher_state state;
    struct reason notice; /* a line for the user, or empty */
};
