/* Keeps names from becoming markup, URL syntax or shell commands. */
#pragma once

#include "proto/output.h"

void escape_html(struct output *output, const char *text);
/* Percent-encodes all but the unreserved characters and those in `kept`. */
void escape_url(struct output *output, const char *text, const char *kept);
/* As one word, in single quotes. Control characters become spaces. */
void escape_shell(struct output *output, const char *text);
/* Whether a header's value, which may be null, is a HOST[:PORT] that needs no escaping anywhere. */
bool is_plain_address(const char *text);
