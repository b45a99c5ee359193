/* Gives the input to every setting and every reader of values, then, split at its spaces, to the
 * command line. Nothing is opened. */
#include "collector/base/parse.h"
#include "collector/base/runtime_dir.h"
#include "daemon/command.h"

#include <assert.h>
#include <string.h>

static void read_values(const char *text)
{
    int64_t value;
    assert(parse_integer(text, -5, 5000, &value) < 0 || (value >= -5 && value <= 5000));
    assert(parse_duration(text, &value) < 0 || value >= 0);
    assert(parse_size(text, &value) < 0 || value >= 0);
    assert(parse_instant(text, 1700000000000000000, &value) < 0 || value >= 0);
    char name[SERVICE_NAME_MAX];
    int instance;
    assert(runtime_dir_parse_entry(text, name, sizeof name, &instance) < 0 ||
           (name[0] && instance > 0));
}

static void read_settings(const char *text)
{
    struct settings settings;
    struct reason why;
    settings_default(&settings);
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (settings_set(&settings, setting->name, text, &why) < 0)
            assert(!strchr(why.text, '\n'));

    char first[LISTEN_TEXT_MAX], second[LISTEN_TEXT_MAX];
    listen_address_format(&settings.listen, first);
    assert(listen_address_parse(first, &settings.listen, &why) == 0);
    listen_address_format(&settings.listen, second);
    assert(strcmp(first, second) == 0);
}

static void read_command_line(char *text)
{
    char *arguments[16] = {"pprofd"};
    for (size_t i = 1; i < COUNT_OF(arguments) - 1; i++)
        arguments[i] = strsep(&text, " ");
    struct invocation invocation;
    struct reason why;
    if (invocation_parse(arguments, &invocation, &why) == 0)
        assert(invocation.wants_help || invocation.wants_version || invocation.operands);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_pointer) char *text = strndup((const char *)data, size);
    read_values(text);
    read_settings(text);
    read_command_line(text);
    return 0;
}
