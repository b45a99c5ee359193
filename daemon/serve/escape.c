/* Escapes text for HTML and for URLs. */
#include "daemon/serve/escape.h"

#include <string.h>

void escape_html(struct output *output, const char *text)
{
    for (; *text; text++)
        output_format(output, strchr("<>&\"'", *text) ? "&#%d;" : "%c", *text);
}

void escape_url(struct output *output, const char *text, const char *kept)
{
    for (; *text; text++) {
        const bool is_plain = strchr(URL_UNRESERVED, *text) || strchr(kept, *text);
        output_format(output, is_plain ? "%c" : "%%%02X", (unsigned char)*text);
    }
}
