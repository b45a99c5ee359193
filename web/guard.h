/* Decides from a request's headers whether it may be served. A missing header is null. */
#pragma once

#include "collector/base/common.h"

/* Whether `Host` is one that DNS cannot point elsewhere: an IP address, "localhost" or a name
 * below it. A page that rebinds its own name to loopback still sends that name. */
bool guard_host_is_local(const char *host);
/* Whether `Authorization` holds the token, as a bearer token or as a Basic password. The time
 * taken says nothing of the token. */
bool guard_token_matches(const char *authorization, const char *token);
/* Whether a browser says that another site's page made the request, other than by a link that
 * the user followed. It could not read the answer, but it could start profiles. */
bool guard_is_cross_site(const char *fetch_site, const char *fetch_destination);
