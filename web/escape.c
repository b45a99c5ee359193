/* Escapes text for HTML, URLs and the shell. */
#include "web/escape.h"

#include <string.h>

#define URL_UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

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

void escape_shell(struct output *output, const char *text)
{
    for (;; text++) {
        const size_t size = strcspn(text, "'");
        output_string(output, "'");
        output_text(output, text, size, TEXT_LINE);
        output_string(output, "'");
        text += size;
        if (*text == '\0')
            return;
        output_string(output, "\\'");
    }
}

bool is_plain_address(const char *text)
{
    return text && text[0] && text[strspn(text, URL_UNRESERVED ":[]")] == '\0';
}
