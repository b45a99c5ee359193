#include "daemon/gather/recording.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <string.h>

#define ENDLESS_NS (SECOND_NS * 86400 * 365 * 30)

int recording_begin(struct recording *recording, struct session *session,
                    const struct settings *settings, int64_t duration_ns, struct reason *why)
{
    const struct profile_service *const service = session_service(session);
    const struct profile_type *const type = profile_type_named(settings->profile);
    *recording = (struct recording){.session = session, .settings = settings, .type = type};
    if (!type || !(service->kinds & 1U << type->kind))
        return explain(why, -ENOTSUP, "there is no %s profile of this process", settings->profile);
    const struct profile_query query = {.kind = type->kind,
                                        .duration_ns = duration_ns ? duration_ns : ENDLESS_NS};
    return type->windowed ? service->begin(service->context, &query, &recording->request, why) : 0;
}

static int take(struct recording *recording, struct snapshot *snapshot, struct reason *why)
{
    const struct profile_service *const service = session_service(recording->session);
    const struct profile_query query = {.kind = recording->type->kind,
                                        .peak = strcmp(recording->type->name, "heap") == 0};
    int error =
        recording->request ? 0 : service->begin(service->context, &query, &recording->request, why);
    if (error < 0)
        return error;
    session_finish(recording->session, recording->request);
    error = service->take(service->context, recording->request, snapshot);
    service->end(service->context, recording->request);
    recording->request = NULL;
    return error < 0 ? explain_errno(why, error, "cannot take the profile") : 0;
}

int recording_end(struct recording *recording, int fd, struct output *summary, struct reason *why)
{
    const struct settings *const settings = recording->settings;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    int error = take(recording, &snapshot, why);
    if (error < 0)
        return error;
    const struct profile_file file = {file_format_of(settings->output), recording->type,
                                      settings->name, session_pid(recording->session)};
    error = profile_file_write(&file, session_service(recording->session), &snapshot, fd, summary);
    return error < 0 ? explain_errno(why, error, "cannot write %s", settings->output) : 0;
}
