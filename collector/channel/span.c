#include "collector/channel/span.h"

#include "collector/base/parse.h"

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
