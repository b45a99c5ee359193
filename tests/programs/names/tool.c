/* Drives the symbolizer over one file, for tests and benchmarks. Each line of input is a
 * hexadecimal address, answered with a line for each frame, one for any shortfall, and an empty
 * one; or "trim", answered with the CPU time and memory used since the last.
 *
 *     tool FILE [BUILD_ID [PATH [BIAS]]] */
#include "collector/base/clock.h"
#include "collector/symbol/symbolizer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static int open_module(void *context, uint64_t serial)
{
    (void)serial;
    return open(context, O_RDONLY | O_CLOEXEC);
}

static long status_kib(const char *field)
{
    char line[256];
    long value = -1;
    FILE *const status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof(line), status))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtol(line + strlen(field), NULL, 10);
    if (status)
        fclose(status);
    return value;
}

static const char *const shortfalls[SHORTFALL_COUNT] = {
    [SHORTFALL_SPLIT_DWARF] = "split",
    [SHORTFALL_NO_SUPPLEMENT] = "no supplement",
    [SHORTFALL_DEBUG_FILE_REFUSED] = "refused",
    [SHORTFALL_UNSUPPORTED] = "unsupported",
    [SHORTFALL_MALFORMED] = "malformed",
    [SHORTFALL_CLOSED_EARLY] = "closed early",
    [SHORTFALL_NO_FILE] = "no file",
    [SHORTFALL_NO_DESCRIPTOR] = "no descriptor",
    [SHORTFALL_NO_MEMORY] = "no memory",
    [SHORTFALL_NO_TIME] = "no time",
};

static void print_symbol(struct symbol symbol)
{
    for (const struct symbol_line *line = symbol.lines; line < symbol.lines + symbol.count; line++)
        printf("%s\t%s\t%s\t%u\t%u\n", line->name, line->system_name, line->file, line->line,
               line->start_line);
    if (symbol.shortfall != SHORTFALL_NONE)
        printf("!%s\n", shortfalls[symbol.shortfall]);
    putchar('\n');
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    struct module_info module = {.serial = 1,
                                 .bias = count > 4 ? strtoull(arguments[4], NULL, 16) : 0};
    for (const char *id = count > 2 ? arguments[2] : "";
         id[0] && id[1] && module.build_id_size < BUILD_ID_MAX; id += 2)
        module.build_id[module.build_id_size++] =
            (uint8_t)strtoul((char[]){id[0], id[1], 0}, NULL, 16);
    snprintf(module.path, sizeof(module.path), "%s", arguments[count > 3 ? 3 : 1]);
    const long start_kib = status_kib("RssAnon:");
    struct symbolizer *const symbolizer = symbolizer_new(open_module, arguments[1]);
    int64_t last_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        if (strcmp(line, "trim\n") != 0) {
            print_symbol(symbolizer_find(symbolizer, &module, strtoull(line, NULL, 16), INT64_MAX));
            continue;
        }
        symbolizer_trim(symbolizer);
        malloc_trim(0); /* as the server does */
        const int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - last_ns;
        printf("#\t%.1f\t%zu\t%ld\t%ld\n\n", (double)used_ns / MILLISECOND_NS,
               symbolizer_bytes() / KIB, status_kib("RssAnon:") - start_kib, status_kib("VmHWM:"));
        fflush(stdout);
        last_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    symbolizer_free(symbolizer);
    return 0;
}
