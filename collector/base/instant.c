#include "collector/base/instant.h"

#include "collector/base/clock.h"
#include "collector/base/common.h"

#include <stdio.h>

enum { DAY_SECONDS = 24 * 60 * 60 };

static int leap_days(int year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

const char *instant_format(int64_t unix_ns, char text[INSTANT_TEXT_MAX])
{
    const int64_t seconds = MAXIMUM(unix_ns, 0) / SECOND_NS;
    const int second = (int)(seconds % DAY_SECONDS);
    int year = 1970, month = 0, day = (int)(seconds / DAY_SECONDS);
    for (; day >= 365 + leap_days(year); year++)
        day -= 365 + leap_days(year);
    const int lengths[] = {31, 28 + leap_days(year), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (; day >= lengths[month]; month++)
        day -= lengths[month];
    (void)snprintf(text, INSTANT_TEXT_MAX, "%hu-%02hhu-%02hhuT%02hhu:%02hhu:%02hhuZ",
                   (uint16_t)year, (uint8_t)(month + 1), (uint8_t)(day + 1),
                   (uint8_t)(second / 3600), (uint8_t)(second / 60 % 60), (uint8_t)(second % 60));
    return text;
}
