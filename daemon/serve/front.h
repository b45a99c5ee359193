/* The daemon's routes. */
#pragma once

#include "web/http.h"

/* An http_config's handler, whose context is a struct proxy. */
void front_handle(void *context, struct http_request *request);
