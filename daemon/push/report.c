#include "daemon/push/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static void send_report(struct reporter *reporter)
{
    send(reporter->socket, &reporter->report, sizeof reporter->report, MSG_NOSIGNAL);
    reporter->report.notice = (struct reason){""};
    reporter->sent = reporter->report;
}

void report_say(struct reporter *reporter, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reporter->report.notice.text, sizeof reporter->report.notice.text, format,
                    arguments);
    va_end(arguments);
    send_report(reporter);
}

void report_changes(struct reporter *reporter)
{
    const struct push_report *const now = &reporter->report, *const sent = &reporter->sent;
    if (now->state != sent->state || memcmp(now->figures, sent->figures, sizeof now->figures) != 0)
        send_report(reporter);
}
