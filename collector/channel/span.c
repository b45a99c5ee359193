#include "collector/channel/span.h"

#include "collector/base/parse.h"
#include "collector/channel/frame.h"

#include <string.h>

static char *write_label(char *text, const char *key, const uint8_t *id, size_t size)
{
    char digits[BUILD_ID_TEXT_MAX];
    build_id_format(id, size, digits);
    return stpcpy(stpcpy(stpcpy(stpcpy(text, key), "="), digits), "\n");
}

void span_format_labels(const struct trace_span *span, char text[SPAN_LABELS_LENGTH + 1])
{
    write_label(write_label(text, TRACE_ID_LABEL, span->trace_id, TRACE_ID_BYTES), SPAN_ID_LABEL,
                span->span_id, SPAN_ID_BYTES);
}

bool id_parse(const char *text, size_t length, uint8_t *id, size_t size)
{
    if (length != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        const int byte = parse_hex_byte(text + 2 * i);
        if (byte < 0)
            return false;
        id[i] = (uint8_t)byte;
    }
    return true;
}
