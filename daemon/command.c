/* The table of commands, and the command line and --help that follow from it and from the table
 * of settings. Flags cannot be abbreviated, so that a new one never breaks a script. */
#include "daemon/command.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command commands[] = {
    {
        .name = "run",
        .operands = " [--] PROGRAM [ARGUMENT...]",
        .operand_count = OPERANDS_ANY,
        .summary = "Start a program that serves its own profiles",
        .details = "The program takes pprofd's place, with the same pid, signals and exit status.\n"
                   "With --supervise or --output, pprofd stays as its parent and passes those on.\n"
                   "With --listen daemon it is reached through `pprofd serve`.\n"
                   "\n"
                   "  pprofd run -- redis-server\n"
                   "  go tool pprof -top 'localhost:6060/debug/pprof/profile?seconds=10'\n"
                   "  pprofd run --output build.html -- make\n",
        .scope = SCOPE_RUN,
    },
    {
        .name = "attach",
        .operands = " PID",
        .operand_count = 1,
        .summary = "Profile a process that is already running",
        .details = "It serves the CPU, wall and thread profiles until the process ends, or writes\n"
                   "one profile to a file. The process is never stopped or signalled.\n"
                   "With --listen daemon it is reached through `pprofd serve`.\n"
                   "\n"
                   "  pprofd attach 1234\n"
                   "  pprofd attach --seconds 10 --output cpu.pb.gz 1234\n",
        .scope = SCOPE_ATTACH,
        .program = "pprofd/pprofd-gather",
    },
    {
        .name = "serve",
        .operands = "",
        .summary = "Put all of this host's profiled services behind one port",
        .details = "It finds those that were started with --listen daemon. Each route takes\n"
                   "target=NAME, / lists the services, and /targets is for Prometheus discovery.\n",
        .scope = SCOPE_SERVE,
        .listen = "127.0.0.1:6061",
        .program = "pprofd/pprofd-serve",
    },
    {
        .name = "open",
        .operands = " STORE|FILE",
        .operand_count = 1,
        .summary = "Serve the profiles in a store on disk, or a pprof file",
        .details =
            "It has the routes and the page of a live program, and changes nothing. A store\n"
            "may still be being written. With several services, add target=NAME.\n"
            "\n"
            "  pprofd open /var/lib/app-profiles\n",
        .scope = SCOPE_OPEN,
        .listen = "127.0.0.1:6062",
        .program = "pprofd/pprofd-serve",
    },
    {
        .name = "top",
        .operands = " SOURCE",
        .operand_count = 1,
        .summary = "Print a profile's hottest functions, or what changed",
        .details = "SOURCE is an address, a URL, a store or a pprof file. With no window, a store\n"
                   "gives its last recorded minute, and a running program its next 30 seconds.\n"
                   "\n"
                   "  pprofd top --seconds 5 localhost:6060\n"
                   "  pprofd top --profile heap /var/lib/app-profiles\n"
                   "  pprofd top --base before.pb.gz --fail-above 5% after.pb.gz\n",
        .scope = SCOPE_TOP,
        .program = "pprofd/pprofd-top",
    },
    {
        .name = "ps",
        .operands = "",
        .summary = "List the services that were started with --listen daemon",
        .details = "It reads the runtime directory, and needs no daemon.\n",
        .scope = SCOPE_PS,
        .program = "pprofd/pprofd-serve",
    },
};

/* For a flag that means something else to one command than the table of settings says. */
static const struct rewording {
    const char *command;
    const char *flag;
    const char *help;
    const char *initial;
} rewordings[] = {
    {"serve", "history", "how long --store keeps profiles", STORED_HISTORY},
    {"top", "profile", "the kind to show, such as wall or heap; profile is CPU time", "profile"},
    {"top", "seconds", "the length of the window", "30, or a minute of a store"},
};

static struct setting as_shown_by(const struct command *command, struct setting setting)
{
    if (command->listen && strcmp(setting.name, "listen") == 0)
        setting.initial = command->listen;
    for (const struct rewording *each = rewordings; each < rewordings + COUNT_OF(rewordings);
         each++)
        if (strcmp(each->command, command->name) == 0 && strcmp(each->flag, setting.name) == 0) {
            setting.help = each->help;
            setting.initial = each->initial;
        }
    return setting;
}

static void print_overview(void)
{
    puts("Usage: pprofd COMMAND [OPTIONS]\n\n"
         "Serves pprof profiles of native programs over HTTP.\n\n"
         "Commands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-8s%s\n", commands[i].name, commands[i].summary);
    puts("\nOptions:\n"
         "  -h, --help     show this help, or a command's\n"
         "      --version  show the version");
}

static void print_option(const struct setting *setting)
{
    enum { FLAG_COLUMNS = 22 };
    char flag[64];
    snprintf(flag, sizeof flag, "--%s %s", setting->name,
             setting->argument ? setting->argument : "");
    const bool is_long = strlen(flag) >= FLAG_COLUMNS;
    if (is_long)
        printf("  %s\n", flag);
    printf("  %-*s%s\n", FLAG_COLUMNS, is_long ? "" : flag, setting->help);
    if (!setting->variable) {
        if (setting->initial)
            printf("%24s[default %s]\n", "", setting->initial);
        return;
    }
    const char *const initial = setting->initial;
    printf("%24s[%s%s%s]\n", "", setting->variable, initial ? ", default " : "",
           initial ? initial : "");
}

static void print_help(const struct command *command)
{
    printf("Usage: pprofd %s [OPTIONS]%s\n\n%s.\n%s\nOptions:\n", command->name, command->operands,
           command->summary, command->details);
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (setting->scopes & command->scope) {
            const struct setting shown = as_shown_by(command, *setting);
            print_option(&shown);
        }
}

static bool take_common_flag(const char *word, struct invocation *invocation)
{
    invocation->wants_help |= strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
    invocation->wants_version |= strcmp(word, "--version") == 0;
    return invocation->wants_help || invocation->wants_version;
}

/* Reads the flag at words[0] and returns how many words it took. */
static int take_flag(char *const *words, struct invocation *invocation, struct reason *why)
{
    const char *word = words[0];
    const size_t length = strcspn(word, "=");
    for (size_t row = 0; row < SETTINGS_MAX && settings_table[row].name; row++) {
        const struct setting *setting = &settings_table[row];
        if (!(setting->scopes & invocation->command->scope) || word[1] != '-' ||
            length != strlen(setting->name) + 2 || memcmp(word + 2, setting->name, length - 2) != 0)
            continue;
        const bool takes_next = setting->argument && word[length] != '=';
        if (takes_next && (!words[1] || strncmp(words[1], "--", 2) == 0))
            return explain(why, -EINVAL, "%s needs a value (%s)", word, setting->argument);
        const char *value = takes_next ? words[1] : word[length] ? word + length + 1 : "on";
        invocation->flag_values[row] = value;
        const int error = settings_set(&invocation->settings, setting->name, value, why);
        return error ? error : 1 + takes_next;
    }
    return explain(why, -EINVAL, "unknown option %.*s; see `pprofd %s --help`", (int)length, word,
                   invocation->command->name);
}

/* Applies the flags and moves the operands to the front of `words`. Returns their number. */
static int take_words(char **words, struct invocation *invocation, struct reason *why)
{
    int count = 0;
    bool flags_ended = false;
    for (char **next = words; *next;) {
        if (flags_ended || (*next)[0] != '-') {
            words[count++] = *next++;
            flags_ended |= invocation->command->operand_count == OPERANDS_ANY;
        } else if (strcmp(*next, "--") == 0) {
            flags_ended = true;
            next++;
        } else if (take_common_flag(*next, invocation)) {
            break;
        } else {
            const int taken = take_flag(next, invocation, why);
            if (taken < 0)
                return taken;
            next += taken;
        }
    }
    words[count] = NULL;
    invocation->operands = words;
    return count;
}

static int take_variables(struct invocation *invocation, struct reason *why)
{
    int error = 0;
    for (size_t row = 0; !error && row < SETTINGS_MAX && settings_table[row].name; row++)
        if ((settings_table[row].scopes & invocation->command->scope) &&
            !invocation->flag_values[row])
            error = settings_from_variable(&invocation->settings, &settings_table[row], why);
    return error;
}

/* Any user can read a process's arguments. */
static int check_push_flags(const struct invocation *invocation, const char *flag,
                            const char *header_flag, const struct push_setting *setting,
                            struct reason *why)
{
    if (invocation_has_flag(invocation, header_flag) && !setting->url[0])
        return explain(why, -EINVAL, "--%s needs --%s URL", header_flag, flag);
    const char *const host = strstr(setting->url, "//");
    if (invocation_has_flag(invocation, flag) && host && host[2 + strcspn(host + 2, "@/?")] == '@')
        return explain(why, -EINVAL,
                       "--%s: a password in an argument shows in `ps`; give the URL in this "
                       "flag's variable, or use --%s FILE",
                       flag, header_flag);
    return 0;
}

static int complete_settings(struct invocation *invocation, struct reason *why)
{
    struct settings *const settings = &invocation->settings;
    const char *const history = getenv("PPROFD_HISTORY");
    if (invocation_has_flag(invocation, "profile") && !settings->output[0] &&
        invocation->command->scope != SCOPE_TOP)
        return explain(why, -EINVAL, "--profile needs --output FILE");
    if (invocation_has_flag(invocation, "store-size") && !settings->store[0])
        return explain(why, -EINVAL, "--store-size needs --store DIR");
    if (invocation_has_flag(invocation, "push-interval") && !settings_push(settings))
        return explain(why, -EINVAL, "--push-interval needs --push-otlp or --push-pyroscope");
    if (check_push_flags(invocation, "push-otlp", "push-otlp-headers", &settings->push_otlp, why) <
            0 ||
        check_push_flags(invocation, "push-pyroscope", "push-pyroscope-headers",
                         &settings->push_pyroscope, why) < 0)
        return -EINVAL;
    settings->is_named = settings->name[0] != '\0';
    if (settings->store[0] && !invocation_has_flag(invocation, "history") &&
        (!history || parse_is_word(history, "")))
        settings_set(settings, "history", STORED_HISTORY, why);
    return settings_check(settings, why);
}

static int parse_command(char **words, struct invocation *invocation, struct reason *why)
{
    const struct command *command = invocation->command;
    settings_default(&invocation->settings);
    if (command->listen)
        settings_set(&invocation->settings, "listen", command->listen, why);
    const int count = take_words(words, invocation, why);
    if (count < 0 || invocation->wants_help || invocation->wants_version)
        return MINIMUM(count, 0);
    if (count < abs(command->operand_count))
        return explain(why, -EINVAL, "missing argument; usage: pprofd %s [OPTIONS]%s",
                       command->name, command->operands);
    if (command->operand_count != OPERANDS_ANY && count > command->operand_count)
        return explain(why, -EINVAL, "unexpected argument \"%s\"; see `pprofd %s --help`",
                       words[command->operand_count], command->name);
    const int error = take_variables(invocation, why);
    return error < 0 ? error : complete_settings(invocation, why);
}

const char *invocation_flag(const struct invocation *invocation, const char *name)
{
    for (size_t row = 0; row < SETTINGS_MAX && settings_table[row].name; row++)
        if (strcmp(settings_table[row].name, name) == 0)
            return invocation->flag_values[row];
    return NULL;
}

bool invocation_has_flag(const struct invocation *invocation, const char *name)
{
    return invocation_flag(invocation, name) != NULL;
}

const struct command *command_find(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

int invocation_parse(char **arguments, struct invocation *invocation, struct reason *why)
{
    *invocation = (struct invocation){0};
    const char *name = arguments[0] ? arguments[1] : NULL;
    if (!name)
        return explain(why, -EINVAL, "missing command; see `pprofd --help`");
    invocation->wants_help = strcmp(name, "help") == 0;
    if (take_common_flag(name, invocation)) {
        invocation->command = command_find(arguments[2]);
        return 0;
    }
    invocation->command = command_find(name);
    if (!invocation->command)
        return explain(why, -EINVAL, "unknown command \"%s\"; see `pprofd --help`", name);
    return parse_command(arguments + 2, invocation, why);
}

void invocation_parse_or_exit(char **arguments, struct invocation *invocation)
{
    struct reason why;
    if (invocation_parse(arguments, invocation, &why) < 0)
        exit(command_fail(EXIT_USAGE, &why));
    if (invocation->wants_version)
        puts(PACKAGE_STRING);
    else if (invocation->wants_help && invocation->command)
        print_help(invocation->command);
    else if (invocation->wants_help)
        print_overview();
    else
        return;
    exit(command_finish_output());
}

int command_fail(int status, const struct reason *why)
{
    fprintf(stderr, "pprofd: %s\n", why->text);
    return status;
}

int command_finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    perror("pprofd: cannot write the output");
    return EXIT_FAILURE;
}

int command_advise_on_listener(int result, struct reason *why)
{
    if (result != -EADDRINUSE)
        return result;
    const struct reason cause = *why;
    return explain(why, result, "%s; choose another with --listen", cause.text);
}

void command_announce(const char *what, const struct listen_address *address, const char *path)
{
    char text[LISTEN_TEXT_MAX];
    listen_address_format(address, text);
    if (listen_address_path(address))
        fprintf(stderr, "pprofd: %s at http://localhost%s on %s\n", what, path, text);
    else
        fprintf(stderr, "pprofd: %s at http://%s%s\n", what, text, path);
}
