/* The requests that are under way to services. Nothing here blocks, and each service and user has
 * a share of its own, so that a stuck one holds up only those who ask for it. */
#pragma once

#include "collector/base/buffer.h"
#include "daemon/serve/answer.h"
#include "daemon/serve/service.h"

enum {
    RELAY_PER_SERVICE_MAX = 32,
    RELAY_PER_USER_MAX = 1024,
    RELAY_ANSWER_MAX_MIB = 64,
    RELAY_PER_USER_MAX_MIB = 256,
};

struct relay;
struct exchange;

/* Called once for an exchange that is not cancelled, which is then gone. With no `answer`, `why`
 * tells the cause, and `error` is -ETIMEDOUT if that was the deadline. */
typedef void relay_callback(void *client, const struct answer *answer, int error,
                            const struct reason *why);

struct relay *relay_new(relay_callback *done);
/* Cancels whatever is under way. */
void relay_free(struct relay **relay);
/* Readable when relay_run has work. That must also be called every second or so, for deadlines. */
int relay_fd(const struct relay *relay);
void relay_run(struct relay *relay);

/* Fails with -EBUSY when the service or its user has its share of requests. */
int relay_admit(const struct relay *relay, const struct service *service, struct reason *why);
/* Takes over `fd`, a connection to the service, and the request's bytes, even when it fails. */
struct exchange *relay_start(struct relay *relay, const struct service *service, int fd,
                             struct buffer *request, int64_t patience_ns, void *client);
/* Hangs up on the service. */
void relay_cancel(struct exchange *exchange);
