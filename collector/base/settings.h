/* Settings. One table drives the flags, the variables and --help. Nothing here allocates. */
#pragma once

#include "collector/base/listen.h"

enum {
    HZ_MAX = 5000,
    SERVICE_NAME_MAX = 64,
    PROFILE_NAME_MAX = 16,
    TOKEN_MAX = 256,
    SETTING_PATH_MAX = 1024,
    PUSH_URL_MAX = 1024
};

/* In place of OTLP's URL: the one in OpenTelemetry's variables. */
#define PUSH_URL_AUTO "auto"

struct push_setting {
    char url[PUSH_URL_MAX]; /* empty for none. It may hold a secret, so never show it. */
    char header_file[SETTING_PATH_MAX]; /* absolute, or empty */
};

struct settings {
    struct listen_address listen; /* with use_daemon, set only by settings_listen */
    bool use_daemon;              /* listen in the runtime directory */
    char runtime_dir[SETTING_PATH_MAX];
    char name[SERVICE_NAME_MAX];       /* empty: the program's name */
    char token_file[SETTING_PATH_MAX]; /* absolute, or empty */
    char output[SETTING_PATH_MAX];     /* the file for one profile, as it was given; or empty */
    char profile[PROFILE_NAME_MAX];    /* its kind, as a route's name */
    int64_t duration_ns;               /* and for `pprofd attach`, its length */
    int64_t history_ns;
    char store[SETTING_PATH_MAX]; /* the absolute path of a store on disk, or empty */
    int64_t store_bytes;
    /* Where libdebuginfod keeps its cache, by the environment at start: in the old folder if that
     * exists, and otherwise in the other. Either may be empty. */
    char debug_cache[SETTING_PATH_MAX], old_debug_cache[SETTING_PATH_MAX];
    int64_t heap_rate_bytes; /* the mean distance between heap samples */
    int hz;
    int signal;       /* a real-time signal's number, or 0 to pick a free one */
    bool heap, locks; /* flags only: whether `pprofd run` preloads those libraries */
    bool tick_only;   /* samples stay on the kernel's tick, with no perf events */
    bool supervise;
    bool debuginfod; /* whether missing debug files are downloaded */
    bool children;   /* whether `pprofd attach` follows descendants */
    bool is_named;   /* whether the command was given the name */
    struct push_setting push_otlp, push_pyroscope;
    int64_t push_interval_ns;
};

static inline bool settings_push(const struct settings *settings)
{
    return settings->push_otlp.url[0] || settings->push_pyroscope.url[0];
}

enum setting_scope {
    SCOPE_RUN = 1,
    SCOPE_SERVE = 2,
    SCOPE_PS = 4,
    SCOPE_ATTACH = 8,
    SCOPE_NOT_LIBRARY = 16, /* the library passes over its variable */
    SCOPE_OPEN = 32,
    SCOPE_TOP = 64,
};

struct setting {
    const char *name;
    const char *argument; /* its name in --help; null for a switch */
    const char *variable; /* may be null */
    const char *initial;  /* the default as one would type it; may be null */
    const char *help;
    unsigned scopes; /* the commands that take it */
    int (*set)(struct settings *settings, const char *value, struct reason *why);
};

/* In place of the table's default, when there is a store. */
#define STORED_HISTORY "7d"

/* Ends with a null name. */
extern const struct setting settings_table[];

void settings_default(struct settings *settings);
/* Sets one by its flag's name, without the dashes. */
int settings_set(struct settings *settings, const char *name, const char *value,
                 struct reason *why);
/* Applies each of the library's variables that is set and not blank. A setuid program sees none. */
int settings_from_environment(struct settings *settings, struct reason *why);
/* Once all are set: whether they go together. */
int settings_check(const struct settings *settings, struct reason *why);
/* How much of the history is kept in memory. A store on disk has the rest. */
int64_t settings_memory_history_ns(const struct settings *settings);
/* Reads the token, without the space around it. It is empty when there is no token file. */
int settings_read_token(const struct settings *settings, char token[TOKEN_MAX], struct reason *why);
/* As listen_open, for any kind of address. `settings->listen` is then the address in use. It can
 * be called again once that socket is closed, and takes the same address if it is still free. */
int settings_listen(struct settings *settings, struct reason *why);
/* The same, as far as listen_bind. */
int settings_bind(struct settings *settings, struct reason *why);
/* Applies one setting's variable, as settings_from_environment does. */
int settings_from_variable(struct settings *settings, const struct setting *setting,
                           struct reason *why);
