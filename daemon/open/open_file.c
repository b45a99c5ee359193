#include "daemon/open/open_file.h"

#include "collector/base/explain.h"
#include "daemon/command.h"
#include "daemon/open/file_service.h"
#include "web/web.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static void *run_server(void *web)
{
    pprofd_web_module.run(web);
    return NULL;
}

static void announce(const struct web_config *config)
{
    char route[64];
    (void)snprintf(route, sizeof route, ROUTE_PREFIX "%s", config->service->types[0].name);
    command_announce("the page", &config->settings->listen, ROUTE_PREFIX "ui");
    command_announce("the profile", &config->settings->listen, route);
    if (!listen_address_is_local(&config->settings->listen) && !config->token[0])
        (void)fputs("pprofd: warning: listening beyond loopback with no token, so anyone who can "
                    "connect can read the profile; set --token-file\n",
                    stderr);
}

static int serve_until_stopped(const struct web_config *config, struct reason *why)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    struct web *web;
    int error = pprofd_web_module.create(config, &web, why);
    if (error < 0)
        return error;
    web->held_names =
        (struct held_names){config->service->context, .offer = file_service_offer_names};
    pthread_t thread;
    error = -pthread_create(&thread, NULL, run_server, web);
    if (error == 0) {
        announce(config);
        sigwait(&stops, &(int){0});
        pprofd_web_module.interrupt(web);
        pthread_join(thread, NULL);
    }
    pprofd_web_module.destroy(web);
    return error < 0 ? explain_errno(why, error, "cannot start the web thread") : 0;
}

int open_file(struct settings *settings, const char *path, struct reason *why)
{
    if (settings->use_daemon)
        return explain(why, -EINVAL, "--listen daemon is for running programs: give an address");
    char token[TOKEN_MAX];
    CLEANUP(file_service_close) struct file_service file;
    int error = file_service_open(&file, path, why);
    if (error == 0)
        error = settings_read_token(settings, token, why);
    if (error < 0)
        return error;
    (void)snprintf(settings->name, sizeof settings->name, "%s", basename(path));
    settings->history_ns = 0;
    const int listener = settings_listen(settings, why);
    if (listener < 0)
        return command_advise_on_listener(listener, why);
    error = serve_until_stopped(&(struct web_config){.service = &file.service,
                                                     .settings = settings,
                                                     .token = token,
                                                     .command_line = path,
                                                     .command_line_size = strlen(path) + 1,
                                                     .listener = listener,
                                                     .pid = -1},
                                why);
    close(listener);
    listen_remove(&settings->listen);
    return error;
}
