/* The commands of pprofd and their command lines. */
#pragma once

#include "collector/base/settings.h"

/* Beside EXIT_SUCCESS and EXIT_FAILURE. The last two are the shell's. */
enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

enum { SETTINGS_MAX = 48, OPERANDS_ANY = -1 };

struct command {
    const char *name;
    const char *operands; /* for --help */
    int operand_count;    /* or OPERANDS_ANY: at least one, and options end at the first */
    const char *summary;
    const char *details;
    enum setting_scope scope;
    const char *listen; /* the default address, if not the table's */
    /* The private program that carries it out, so that `run` loads none of its libraries. It
     * gets the same arguments. */
    const char *program;
};

struct invocation {
    const struct command *command;
    struct settings settings;
    const char *flag_values[SETTINGS_MAX]; /* by row of settings_table; null if not given */
    char **operands;                       /* ends with null; points into the arguments */
    bool wants_help, wants_version;        /* with these, `command` may be null */
};

/* Null for an unknown or null name. */
const struct command *command_find(const char *name);

/* Flags win over variables. May reorder `arguments`, which is main's. */
int invocation_parse(char **arguments, struct invocation *invocation, struct reason *why);
/* The same for a main function: prints help, the version or the mistake and exits, or returns. */
void invocation_parse_or_exit(char **arguments, struct invocation *invocation);

/* Whether the command line gave a flag, named without its dashes. */
bool invocation_has_flag(const struct invocation *invocation, const char *name);
/* Its value as it was typed, or null. */
const char *invocation_flag(const struct invocation *invocation, const char *name);

/* Prints the reason on stderr and returns `status`. */
int command_fail(int status, const struct reason *why);
/* Flushes stdout and returns the exit status, which tells whether all of it was written. */
int command_finish_output(void);
/* Returns the result of opening a listener, and adds to `why` what to do about a busy address. */
int command_advise_on_listener(int result, struct reason *why);
/* Tells stderr where a server is. `path` starts with a slash. */
void command_announce(const char *what, const struct listen_address *address, const char *path);
