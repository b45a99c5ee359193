/* Where a receiver is and how to talk to it, from the settings and the environment. Only `name` may
 * be shown to anyone. */
#pragma once

#include "daemon/push/kept_file.h"
#include "daemon/push/pairs.h"
#include "daemon/push/report.h"

struct endpoint {
    enum push_protocol protocol;
    char name[320]; /* as in "the OTLP receiver at https://example.org:4318" */
    char *url;      /* without a user or password */
    char *user;     /* these two are for Basic authentication, or null */
    char *password;
    bool is_loopback;
    bool compresses;
    long timeout_ms;
    struct pairs variable_headers;
    struct pairs headers; /* those and the file's */
    struct kept_file header_file, authorities, certificate, key;
};

/* For a zeroed endpoint, and a protocol that is on. It warns of variables that it passes over. */
int endpoint_open(struct endpoint *endpoint, enum push_protocol protocol,
                  const struct settings *settings, struct reporter *reporter, struct reason *why);
/* Reads the file of headers again. If it is empty or makes no sense, they stay as they were. */
void endpoint_refresh(struct endpoint *endpoint);
/* Whether a receiver's words may be repeating a credential. */
bool endpoint_may_be_revealed_by(const struct endpoint *endpoint, const char *text);

/* Null if it is unset or blank. */
const char *variable_text(const char *name);
