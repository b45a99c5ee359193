#include "daemon/serve/renamed_answer.h"

#include "proto/pprof_file.h"
#include "proto/render.h"

#include <string.h>

/* The daemon has one thread, and a profile that was fitted for scrapers is far smaller. */
#define BODY_BYTES_MAX (4 * MIB)
/* The service has had its own time for names, and Parca waits 3 seconds in all. */
#define RENAMING_NS SECOND_NS

bool answer_rename(const void *body, size_t size, struct namer *namer, struct buffer *renamed)
{
    CLEANUP(pprof_file_free) struct pprof_file file = {0};
    struct reason unused;
    if (size < 2 || size > BODY_BYTES_MAX || memcmp(body, "\x1f\x8b", 2) != 0 ||
        pprof_file_parse(body, size, "the answer", &file, &unused) < 0)
        return false;
    const struct render_job job = {.options = {.type = &file.type, .full = true},
                                   .snapshot = &file.snapshot,
                                   .symbolizer = namer->symbolizer,
                                   .deadline_ns = monotonic_ns() + RENAMING_NS};
    struct rendering rendering = {0};
    namer_hold(namer);
    const bool is_done = render_profile(&job, &rendering) == 0;
    namer_release(namer);
    if (is_done)
        *renamed = rendering.output.bytes;
    else
        output_free(&rendering.output);
    return is_done;
}
