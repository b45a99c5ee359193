/* The one profile that --output asks for, from its request to its bytes. */
#pragma once

#include "daemon/output/profile_file.h"
#include "daemon/session/session.h"

struct recording {
    struct session *session;
    const struct settings *settings;
    const struct profile_type *type;
    struct profile_request *request; /* of a kind that covers a window, while that is open */
};

/* A `duration_ns` of 0 means for as long as it takes. */
int recording_begin(struct recording *recording, struct session *session,
                    const struct settings *settings, int64_t duration_ns, struct reason *why);
/* Ends it now, and writes it to `fd`. `summary` gets the text of summary_write. */
int recording_end(struct recording *recording, int fd, struct output *summary, struct reason *why);
