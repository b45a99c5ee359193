#include "daemon/push/resource.h"

#include "collector/base/parse.h"
#include "daemon/push/endpoint.h"

#include <limits.h>

enum { VALUE_BYTES_MAX = 2048 };

static int add_defaults(struct pairs *resource, const struct settings *settings)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const int error = pairs_set(resource, SERVICE_NAME_ATTRIBUTE, settings->name);
    return error < 0 ? error : pairs_set(resource, "host.name", host);
}

int resource_read(struct pairs *resource, const struct settings *settings,
                  struct reporter *reporter)
{
    const char *const attributes = variable_text("OTEL_RESOURCE_ATTRIBUTES");
    const char *const service = variable_text("OTEL_SERVICE_NAME");
    struct reason why;
    int error = add_defaults(resource, settings);
    /* As OpenTelemetry asks, a mistake discards them all. */
    if (error == 0 && attributes && pairs_parse_list(resource, attributes, &why) < 0) {
        report_say(reporter, "warning: OTEL_RESOURCE_ATTRIBUTES is ignored: %.400s", why.text);
        pairs_free(resource);
        error = add_defaults(resource, settings);
    }
    char name[VALUE_BYTES_MAX];
    if (error == 0 && service && parse_text(service, name, sizeof name) == 0)
        error = pairs_set(resource, SERVICE_NAME_ATTRIBUTE, name);
    if (error == 0 && (settings->is_named || !pairs_find(resource, SERVICE_NAME_ATTRIBUTE)[0]))
        error = pairs_set(resource, SERVICE_NAME_ATTRIBUTE, settings->name);
    return error;
}
