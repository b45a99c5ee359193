/* The symbol route: addresses in, "0x10100 name" lines out. */
#include "web/symbol.h"

#include "collector/base/explain.h"
#include "proto/address_names.h"
#include "web/web.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <string.h>

#define SEPARATORS "+, \t\r\n"
/* Names can be long, and this is many times what a real list asks for. */
enum { ANSWER_BYTES_MAX = 16 << 20 };

bool symbol_next_address(const char **cursor, uint64_t *address)
{
    for (const char *word = *cursor + strspn(*cursor, SEPARATORS); *word;
         word += strspn(word, SEPARATORS)) {
        const char *const end = word + strcspn(word, SEPARATORS);
        char *parsed = NULL;
        const uint64_t value = *word >= '0' && *word <= '9' ? strtoull(word, &parsed, 0) : 0;
        word = end;
        if (parsed == end && value != 0 && value != UINT64_MAX) {
            *cursor = end;
            *address = value;
            return true;
        }
    }
    return false;
}

static void write_symbol(uint64_t address, const char *name, struct output *output)
{
    output_format(output, "0x%" PRIx64 " ", address);
    output_name(output, name, TEXT_LINE);
    output_string(output, "\n");
}

static int write_held_symbols(const struct held_names *held, const char *list,
                              struct output *output, struct reason *why)
{
    CLEANUP(address_names_free)
    struct address_names names = {.are_file_addresses = held->are_file_addresses};
    uint64_t address;
    for (const char *cursor = list; symbol_next_address(&cursor, &address);)
        address_names_want(&names, address);
    const int error = table_count(&names.wanted) > 0 ? held->offer(held->context, &names, why) : 0;
    if (error < 0)
        return error;
    if (names.error < 0)
        return explain_errno(why, names.error, "cannot look up the addresses");
    while (output->bytes.size <= ANSWER_BYTES_MAX && symbol_next_address(&list, &address)) {
        const char *const name = address_names_find(&names, address);
        if (name)
            write_symbol(address, name, output);
    }
    return 0;
}

static void write_live_symbols(struct web *web, const char *list, struct output *output)
{
    const struct profile_service *const service = web->config.service;
    const int64_t deadline_ns = monotonic_ns() + NAMING_NS;
    struct module_info module = {0};
    uint64_t address;
    namer_hold(&web->namer);
    while (output->bytes.size <= ANSWER_BYTES_MAX && symbol_next_address(&list, &address)) {
        const bool same_module = address >= module.start && address < module.limit;
        if (!same_module && service->find_module(service->context, address, &module) < 0)
            continue;
        const struct symbol symbol =
            symbolizer_find(web->namer.symbolizer, &module, address - module.bias, deadline_ns);
        write_symbol(address, symbol.lines[symbol.count - 1].name, output);
    }
    symbolizer_close_files(web->namer.symbolizer);
    namer_release(&web->namer);
}

void route_symbol(struct web *web, struct http_request *request)
{
    CLEANUP(free_pointer) char *query = strdup(request->query);
    if (!query) {
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
        return;
    }
    MHD_http_unescape(query);
    /* Other parameters, such as a proxy's, may stand beside the list. */
    for (char *at = strchr(query, '&'); at; at = strchr(at, '&'))
        *at = '+';
    CLEANUP(output_free) struct output output = {0};
    /* Clients only check that the figure is not 0. */
    output_string(&output, "num_symbols: 1\n");
    const char *const list = strcmp(request->method, "POST") == 0 ? request->body : query;
    struct reason why;
    int error = 0;
    if (web->held_names.offer)
        error = write_held_symbols(&web->held_names, list, &output, &why);
    else
        write_live_symbols(web, list, &output);
    if (error < 0)
        http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
    else if (output.bytes.size > ANSWER_BYTES_MAX)
        http_fail(request, MHD_HTTP_CONTENT_TOO_LARGE,
                  "the names are over the limit of %d MiB: ask for fewer at a time",
                  ANSWER_BYTES_MAX >> 20);
    else
        answer_output(request, HTTP_PLAIN_TEXT, NULL, &output);
}
