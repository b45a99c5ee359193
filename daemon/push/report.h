/* How pprofd-push tells its starter, and so the user, what is going on. It has no standard error of
 * its own, which would outlast the starter's. */
#pragma once

#include "daemon/push/protocol.h"

struct reporter {
    int socket;
    struct push_report report; /* change its figures and state freely */
    struct push_report sent;
};

PRINTF_LIKE(2, 3) void report_say(struct reporter *reporter, const char *format, ...);
/* Sends the figures and the state, if they have changed. */
void report_changes(struct reporter *reporter);
