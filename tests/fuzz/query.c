/* A profile route's query: what is accepted is within the limits, and a refusal has a reason. */
#include "web/query.h"

#include "collector/base/clock.h"
#include "tests/unit/support/parameter_list.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct parameter_list list;
    parameter_list_split(&list, (const char *)data, size);
    const struct parameters parameters = {parameter_list_find, &list};
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        const struct profile_type *const type = &profile_types[i];
        struct query query;
        struct reason why = {""};
        if (query_parse(type, parameters, 1700000000 * SECOND_NS, &query, &why) < 0) {
            assert(*why.text);
            continue;
        }
        const struct profile_query *const asked = &query.profile;
        const bool past = asked->from_unix_ns != 0 || asked->to_unix_ns != 0;
        assert((uint64_t)asked->duration_ns <= QUERY_SECONDS_MAX * SECOND_NS);
        assert((uint64_t)query.delta_ns <= QUERY_SECONDS_MAX * SECOND_NS);
        assert(!past || (type->kind != PROFILE_THREADS && asked->from_unix_ns < asked->to_unix_ns));
        assert((type->windowed && !past) == (asked->duration_ns > 0));
        assert(asked->hz >= 0 && asked->hz <= HZ_MAX && asked->pid >= 0);
        assert(query.options.value_index >= 0 && query.options.value_index < type->value_count);
    }
    return 0;
}
