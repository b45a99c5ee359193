#include "collector/channel/frame.h"

#include <stdio.h>

const char *marker_name(enum marker marker)
{
    static const char *const names[MARKER_COUNT] = {
        [MARKER_TRUNCATED] = "[truncated]",
        [MARKER_LOST] = "[lost]",
        [MARKER_UNSAMPLED] = "[unsampled]",
        [MARKER_NO_UNWIND_INFO] = "[unwind failed: no unwind table]",
        [MARKER_BAD_UNWIND_INFO] = "[unwind failed: bad unwind table]",
        [MARKER_UNREADABLE_STACK] = "[unwind failed: unreadable stack]",
        [MARKER_UNKNOWN_CODE] = "[unwind failed: unknown code]",
        [MARKER_NO_ROOM] = "[unwind failed: no room for the stack]",
        [MARKER_OTHER_STACK] = "[unwind failed: caller on another stack]",
    };
    return marker > MARKER_NONE && marker < MARKER_COUNT ? names[marker] : "[unknown]";
}

void build_id_format(const uint8_t *bytes, size_t size, char text[BUILD_ID_TEXT_MAX])
{
    text[0] = '\0';
    for (size_t i = 0; i < MINIMUM(size, (size_t)BUILD_ID_MAX); i++)
        (void)snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}
