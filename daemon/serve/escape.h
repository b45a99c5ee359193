/* Keeps names from becoming markup or URL syntax. */
#pragma once

#include "proto/output.h"

#define URL_UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

void escape_html(struct output *output, const char *text);
/* Percent-encodes all but the unreserved characters and those in `kept`. */
void escape_url(struct output *output, const char *text, const char *kept);
