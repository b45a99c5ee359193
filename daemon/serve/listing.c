/* Writes /targets, the front page and the table of `pprofd ps`. */
#include "daemon/serve/listing.h"

#include "web/escape.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

/* No label changes when a service restarts, since a new value would start a new series. All the
 * services share one address, so `instance` cannot be left to default to it. */
static json_t *describe_target(const struct service *service, const char *address)
{
    char label[TARGET_MAX], target[TARGET_MAX];
    service_label(service, label);
    service_target(service, target);
    return json_pack("{s:[s], s:{s:s, s:s, s:s++, s:s, s:s*}}", "targets", address, "labels",
                     "service_name", label, "__param_target", target, "instance", address, "/",
                     target, "user", service->user, "systemd_unit",
                     service->unit[0] ? service->unit : NULL);
}

void listing_write_targets(struct output *output, const struct catalog *catalog,
                           const char *address)
{
    json_auto_t *list = json_array();
    bool is_whole = true;
    for (size_t i = 0; i < catalog->count; i++)
        if (!catalog->services[i].is_past || !catalog->path)
            is_whole &=
                json_array_append_new(list, describe_target(&catalog->services[i], address)) == 0;
    CLEANUP(free_pointer) char *text = is_whole ? json_dumps(list, JSON_COMPACT) : NULL;
    if (text)
        output_string(output, text);
    else
        output->error = -ENOMEM;
}

static void put_link(struct output *page, const char *base, const char *route, const char *target,
                     const char *text)
{
    output_format(page, "<a href=\"%s%s?target=", base, route);
    escape_url(page, target, "/");
    output_string(page, "\">");
    escape_html(page, text);
    output_string(page, "</a>");
}

static void put_row(struct output *page, const struct service *service, bool with_state,
                    const char *base)
{
    char target[TARGET_MAX];
    service_target(service, target);
    output_string(page, "<tr><td>");
    put_link(page, base, "", target, target);
    output_string(page, "<td>");
    if (service->pid > 0)
        output_format(page, "%d", service->pid);
    output_string(page, "<td>");
    escape_html(page, service->user);
    output_string(page, "<td>");
    escape_html(page, service->unit);
    if (with_state) {
        output_string(page, "<td>");
        escape_html(page, service->state[0] ? service->state : "Running");
    }
    output_string(page, "<td>");
    put_link(page, base, "ui", target, "Flame graph");
    output_string(page, "\n");
}

void listing_write_page(struct output *page, const struct catalog *catalog, const char *base)
{
    output_format(
        page,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<title>Services - pprofd</title>\n"
        "<link rel=\"icon\" href=\"%1$sui/icon.svg\">\n"
        "<link rel=\"stylesheet\" href=\"%1$sui/base.css\">\n"
        "<link rel=\"stylesheet\" href=\"%1$sui/services.css\">\n"
        "<script type=\"module\" src=\"%1$sui/services.js\"></script>\n"
        "<header><span class=\"brand\"><img src=\"%1$sui/icon.svg\" alt=\"\">pprofd</span>"
        "<span class=\"spring\"></span><button id=\"theme\" class=\"button icon\" "
        "aria-label=\"Switch between light and "
        "dark\"></button></header>\n<main>\n<h1>Services</h1>\n",
        base);
    if (catalog->count > 0) {
        output_format(page, "<table class=\"card\">\n<tr><th>Target<th>PID<th>User<th>Unit%s<th>\n",
                      catalog->disk ? "<th>State" : "");
        for (size_t i = 0; i < catalog->count; i++)
            put_row(page, &catalog->services[i], catalog->disk, base);
        output_string(page, "</table>\n");
    }
    struct reason note;
    if (catalog_describe_gaps(catalog, &note)) {
        output_string(page, "<p>Note: ");
        escape_html(page, note.text);
        output_string(page, ".</p>\n");
    }
    output_format(
        page,
        "<p class=\"faint\">Scrapers find these at <a href=\"%s../../targets\">/targets</a>."
        "</p>\n</main>\n</html>\n",
        base);
}

void listing_write_table(FILE *stream, const struct catalog *catalog)
{
    char target[TARGET_MAX];
    int target_width = (int)strlen("TARGET"), user_width = (int)strlen("USER");
    for (size_t i = 0; i < catalog->count; i++) {
        service_target(&catalog->services[i], target);
        target_width = MAXIMUM(target_width, (int)strlen(target));
        user_width = MAXIMUM(user_width, (int)strlen(catalog->services[i].user));
    }
    fprintf(stream, "%-*s  %7s  %-*s  UNIT\n", target_width, "TARGET", "PID", user_width, "USER");
    for (size_t i = 0; i < catalog->count; i++) {
        const struct service *service = &catalog->services[i];
        char pid[16] = "-";
        if (service->pid > 0)
            snprintf(pid, sizeof pid, "%d", service->pid);
        service_target(service, target);
        fprintf(stream, "%-*s  %7s  %-*s  %s\n", target_width, target, pid, user_width,
                service->user, service->unit[0] ? service->unit : "-");
    }
}
