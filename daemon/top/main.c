/* The private program behind `pprofd top`. */
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "daemon/command.h"
#include "daemon/top/report.h"

#include <errno.h>
#include <string.h>

enum { EXIT_GREW = 3, TERMINAL_ROWS = 30 };

struct top {
    struct top_request request;
    struct top_request base; /* its source is null without one */
    double growth_limit;     /* a fraction; negative without --fail-above */
    size_t rows_max;
    char token[TOKEN_MAX];
    char target[2 * SERVICE_NAME_MAX + 16];
};

/* The reason may quote a file or a server. */
static int fail(int status, const struct reason *why)
{
    CLEANUP(output_free) struct output line = {0};
    output_string(&line, "pprofd: ");
    output_name(&line, why->text, TEXT_LINE);
    output_string(&line, "\n");
    (void)buffer_write(&line.bytes, STDERR_FILENO);
    return status;
}

static int print(const struct output *output)
{
    struct reason why;
    const int error = output->error ? output->error : buffer_write(&output->bytes, STDOUT_FILENO);
    if (error == 0)
        return EXIT_SUCCESS;
    explain_errno(&why, error, "cannot write the output");
    return fail(EXIT_FAILURE, &why);
}

static int read_percentage(const char *text, double *fraction, struct reason *why)
{
    char *end;
    const double percent = strtod(text, &end);
    if (end == text || !(parse_is_word(end, "") || parse_is_word(end, "%")) ||
        !(percent >= 0 && percent <= 100))
        return explain(why, -EINVAL,
                       "--fail-above: \"%s\" is not a percentage from 0 to 100, such as 5%%", text);
    *fraction = percent / 100;
    return 0;
}

static int read_values(const struct invocation *invocation, struct top *top, struct reason *why)
{
    static const char *const instants[] = {"from", "to", "base-from", "base-to"};
    for (size_t i = 0; i < COUNT_OF(instants); i++) {
        const char *const text = invocation_flag(invocation, instants[i]);
        int64_t unix_ns;
        if (text && (parse_instant(text, clock_ns(CLOCK_REALTIME), &unix_ns) < 0 || unix_ns < 0))
            return explain(
                why, -EINVAL,
                "--%s: \"%s\" is not an instant, such as -90s, -5m, now, Unix seconds or "
                "RFC 3339",
                instants[i], text);
    }
    const char *const target = invocation_flag(invocation, "target");
    if (target && (parse_text(target, top->target, sizeof top->target) < 0 || !top->target[0]))
        return explain(why, -EINVAL, "--target: \"%.200s\" is not a service's name", target);
    const char *const limit = invocation_flag(invocation, "fail-above");
    top->growth_limit = -1;
    return limit ? read_percentage(limit, &top->growth_limit, why) : 0;
}

static void make_requests(const struct invocation *invocation, struct top *top)
{
    const struct settings *const settings = &invocation->settings;
    const bool has_type =
        invocation_has_flag(invocation, "profile") || strcmp(settings->profile, "profile") != 0;
    top->request = (struct top_request){
        .source = invocation->operands[0],
        .type = has_type ? profile_type_named(settings->profile) : NULL,
        .target = top->target[0] ? top->target : NULL,
        .duration_ns = invocation_has_flag(invocation, "seconds") ? settings->duration_ns : 0,
        .from = invocation_flag(invocation, "from"),
        .to = invocation_flag(invocation, "to"),
        .token = top->token[0] ? top->token : NULL};
    top->base = top->request;
    top->base.source = invocation_flag(invocation, "base");
    if (invocation_has_flag(invocation, "base-from") ||
        invocation_has_flag(invocation, "base-to")) {
        top->base.source = top->base.source ? top->base.source : top->request.source;
        top->base.from = invocation_flag(invocation, "base-from");
        top->base.to = invocation_flag(invocation, "base-to");
    }
    top->rows_max = isatty(STDOUT_FILENO) ? TERMINAL_ROWS : SIZE_MAX;
}

static bool is_existing_file(const char *source)
{
    return source && source_kind_of(source) == SOURCE_FILE && access(source, F_OK) == 0;
}

static int check_flags(const struct top *top, struct reason *why)
{
    const struct top_request *const request = &top->request, *const base = &top->base;
    if (top->growth_limit >= 0 && !base->source)
        return explain(why, -EINVAL, "--fail-above needs --base SOURCE");
    if (request->duration_ns > 0 && ((request->from && request->to) || (base->from && base->to)))
        return explain(why, -EINVAL, "give two of --from, --to and --seconds, not all three");
    const bool base_is_file = !base->source || is_existing_file(base->source);
    const bool base_has_own_window = base->from != request->from || base->to != request->to;
    const bool has_own_window = (request->from || request->to) && base_has_own_window;
    const bool chooses = request->from || request->to || request->duration_ns || request->target;
    if ((base_is_file && base_has_own_window) ||
        (is_existing_file(request->source) && (has_own_window || (chooses && base_is_file))))
        return explain(why, -EINVAL, "a file holds one profile, so it takes no window or target");
    return 0;
}

static int show_one(const struct top *top)
{
    CLEANUP(source_free) struct source source = {0};
    struct reason why;
    if (source_read(&top->request, &source, &why) < 0)
        return fail(EXIT_FAILURE, &why);
    CLEANUP(output_free) struct output output = {0};
    report_heading(&source, "", &output);
    report_functions(&source, top->rows_max, &output);
    return print(&output);
}

/* A file or a URL may have a kind of its own. It is read first, and the other is asked for that. */
static int read_both(const struct top *top, struct source *base, struct source *source,
                     struct reason *why)
{
    struct top_request requests[] = {top->base, top->request};
    struct source *const sources[] = {base, source};
    const enum source_kind kind = source_kind_of(top->request.source);
    const size_t first = kind == SOURCE_FILE || (kind == SOURCE_SERVER &&
                                                 source_kind_of(top->base.source) == SOURCE_STORE);
    const size_t second = !first;
    int error = source_read(&requests[first], sources[first], why);
    if (error < 0)
        return error;
    if (source_kind_of(requests[second].source) != SOURCE_FILE && !requests[second].type)
        requests[second].type = profile_type_named(sources[first]->type.name);
    error = source_read(&requests[second], sources[second], why);
    if (error < 0)
        return error;
    if (base->type.has_diff_base || source->type.has_diff_base)
        return explain(why, -EINVAL,
                       "%.200s is a difference already: compare the two profiles that it was made "
                       "from",
                       base->type.has_diff_base ? top->base.source : top->request.source);
    const struct value_type before = base->type.values[base->type.default_value],
                            after = source->type.values[source->type.default_value];
    if (strcmp(before.type, after.type) != 0 || strcmp(before.unit, after.unit) != 0)
        return explain(why, -EINVAL, "cannot compare %s/%s with the base's %s/%s", after.type,
                       after.unit, before.type, before.unit);
    return 0;
}

/* A check that had nothing to look at must not pass. No waiting for locks is a result, though. */
static int judge(const struct top *top, const struct source *base, const struct source *source,
                 const struct buffer *changes)
{
    const bool may_be_empty =
        source->type.kind == PROFILE_MUTEX || source->type.kind == PROFILE_BLOCK;
    if (!may_be_empty && (base->functions.magnitude == 0 || source->functions.magnitude == 0)) {
        struct reason why;
        explain(&why, 0, "--fail-above has nothing to compare: the %s has no samples",
                base->functions.magnitude == 0 ? "base" : "profile");
        return fail(EXIT_FAILURE, &why);
    }
    CLEANUP(output_free) struct output verdict = {0};
    const bool grew = report_growth(changes, top->growth_limit, &verdict);
    (void)buffer_write(&verdict.bytes, STDERR_FILENO);
    return grew ? EXIT_GREW : EXIT_SUCCESS;
}

static int show_changes(const struct top *top)
{
    CLEANUP(source_free) struct source base = {0};
    CLEANUP(source_free) struct source source = {0};
    CLEANUP(buffer_free) struct buffer changes = {0};
    struct reason why;
    if (read_both(top, &base, &source, &why) < 0)
        return fail(EXIT_FAILURE, &why);
    CLEANUP(output_free)
    struct output output = {.error = compare_sources(&base, &source, &changes)};
    report_heading(&base, "base: ", &output);
    report_heading(&source, "now:  ", &output);
    report_changes(&source, &changes, top->rows_max, &output);
    const int status = print(&output);
    return status == EXIT_SUCCESS && top->growth_limit >= 0 ? judge(top, &base, &source, &changes)
                                                            : status;
}

int main(int count, char **arguments)
{
    (void)count;
    struct invocation invocation;
    invocation_parse_or_exit(arguments, &invocation);
    debug_cache_locate(&invocation.settings);
    struct top top = {0};
    struct reason why = {"use the pprofd command"};
    if (invocation.command->scope != SCOPE_TOP ||
        settings_read_token(&invocation.settings, top.token, &why) < 0)
        return fail(EXIT_FAILURE, &why);
    if (read_values(&invocation, &top, &why) < 0)
        return fail(EXIT_USAGE, &why);
    make_requests(&invocation, &top);
    if (check_flags(&top, &why) < 0)
        return fail(EXIT_USAGE, &why);
    return top.base.source ? show_changes(&top) : show_one(&top);
}
