/* A pprof file: a refusal has a reason, and whatever is accepted can be added up, written in every
 * format, and read back with the same sums. */
#include "proto/pprof_file.h"

#include "daemon/output/functions.h"
#include "proto/merge.h"
#include "proto/render.h"

#include <assert.h>
#include <string.h>

static void add_up(const struct pprof_file *file, int64_t sums[SAMPLE_VALUES])
{
    CLEANUP(snapshot_free) struct snapshot merged = {0};
    CLEANUP(names_free) struct names names = {.known = file->snapshot.names};
    CLEANUP(functions_free) struct functions functions = {0};
    const struct merge_rules rules = {.value_count = file->type.value_count};
    int error = snapshot_merge(&file->snapshot, NULL, rules, &merged);
    if (error == 0)
        error = names_collect(&names, &merged);
    assert(error == 0);
    names_resolve(&names, NULL, INT64_MAX, INT64_MAX);
    error = functions_add_up(&names, &file->type, &functions);
    assert(error == 0);
    memcpy(sums, functions.sums, sizeof functions.sums);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(pprof_file_free) struct pprof_file file = {0};
    struct reason why = {""};
    if (pprof_file_parse(data, size, "it", &file, &why) < 0) {
        assert(strlen(why.text) > strlen("it "));
        return 0;
    }
    int64_t sums[SAMPLE_VALUES], sums_again[SAMPLE_VALUES];
    add_up(&file, sums);
    for (enum profile_format format = FORMAT_PPROF; format <= FORMAT_GROUPED; format++) {
        const struct render_job job = {.options = {&file.type, .format = format},
                                       .snapshot = &file.snapshot};
        struct rendering rendering = {0};
        int error = render_profile(&job, &rendering);
        assert(error == 0);
        if (format == FORMAT_PPROF) {
            CLEANUP(pprof_file_free) struct pprof_file again = {0};
            const struct buffer *const bytes = &rendering.output.bytes;
            error = pprof_file_parse(bytes->data, bytes->size, "it", &again, &why);
            assert(error == 0);
            add_up(&again, sums_again);
            assert(memcmp(sums, sums_again, sizeof sums) == 0);
        }
        output_free(&rendering.output);
    }
    return 0;
}
