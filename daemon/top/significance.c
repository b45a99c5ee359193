#include "daemon/top/significance.h"

#include "collector/channel/estimate.h"

#include <math.h>
#include <string.h>

#define FALSE_ALARM_CHANCE 0.01

/* The last value with that unit, up to the default one, or -1. */
static int find_count(const struct profile_type *type)
{
    for (int i = type->default_value; i >= 0; i--)
        if (strcmp(type->values[i].unit, "count") == 0)
            return i;
    return -1;
}

double sample_count_of(const struct source *source)
{
    const struct profile_type *const type = &source->type;
    const struct functions *const functions = &source->functions;
    const char *const unit = type->values[type->default_value].unit;
    const double period = (double)source->merged.period;
    const size_t stacks = BUFFER_COUNT(&source->merged.samples, struct snapshot_sample);
    for (int i = 0; i < type->value_count; i++)
        if (strcmp(type->values[i].type, "samples") == 0)
            return fabs((double)functions->sums[i]);
    if (period > 0 && strcmp(type->period.unit, unit) == 0)
        return functions->magnitude / period;
    const int count = find_count(type);
    /* Blocks are sampled by their bytes, so their number says little of the samples'. */
    if (count < 0 || strcmp(type->period.unit, "bytes") == 0 || type->kind == PROFILE_HEAP)
        return (double)stacks;
    const double events = fabs((double)functions->sums[count]) / MAXIMUM(period, 1);
    /* A sample of a short wait stands for many, which together last about this long. */
    return strcmp(unit, "nanoseconds") == 0
               ? MINIMUM(events, functions->magnitude / WAIT_INTERVAL_NS)
               : events;
}

static double deviance(double observed, double expected)
{
    return observed > 0 ? 2 * observed * log(observed / expected) : 0;
}

/* The G-test of a table of two by two, with Yates's correction. Unlike a test by the normal
 * distribution, it holds far into the tail when one profile is much the smaller. */
bool shares_differ(struct observed_share before, struct observed_share after, size_t comparisons)
{
    if (before.samples < 1 || after.samples < 1)
        return false;
    const double hits_before = MINIMUM(fabs(before.share), 1) * before.samples;
    const double hits_after = MINIMUM(fabs(after.share), 1) * after.samples;
    const double pooled = (hits_before + hits_after) / (before.samples + after.samples);
    const double surplus = hits_after - pooled * after.samples;
    if (fabs(surplus) <= 0.5)
        return false;
    const double shift = surplus - copysign(0.5, surplus);
    const double expected[] = {pooled * after.samples, (1 - pooled) * after.samples,
                               (1 - pooled) * before.samples, pooled * before.samples};
    double g = 0;
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        g += deviance(expected[i] + (i % 2 == 0 ? shift : -shift), expected[i]);
    return g > 0 && erfc(sqrt(g / 2)) / 2 < FALSE_ALARM_CHANCE / (double)comparisons;
}
