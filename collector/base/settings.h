/* Settings. One table drives the flags, the variables and --help. Nothing here allocates. */
#pragma once

#include "collector/base/listen.h"

enum { HZ_MAX = 1000, SERVICE_NAME_MAX = 64, TOKEN_MAX = 256, SETTING_PATH_MAX = 1024 };

struct settings {
    struct listen_address listen;
    char name[SERVICE_NAME_MAX];       /* empty: the program's name */
    char token_file[SETTING_PATH_MAX]; /* absolute, or empty */
    int64_t history_ns;
    int hz;
    int signal; /* a real-time signal's number, or 0 to pick a free one */
};

void settings_default(struct settings *settings);
/* Sets one by its flag's name, without the dashes. */
int settings_set(struct settings *settings, const char *name, const char *value,
                 struct reason *why);
/* Applies every PPROFD_ variable that is set and not blank. A setuid program sees none. */
int settings_from_environment(struct settings *settings, struct reason *why);
/* Reads the token, without the space around it. It is empty when there is no token file. */
int settings_read_token(const struct settings *settings, char token[TOKEN_MAX], struct reason *why);
