#include "daemon/attach/serving.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/command.h"

#include <pthread.h>
#include <stdio.h>

#define DRAIN_NS (10 * SECOND_NS)

struct server {
    const struct web_module *module;
    struct web *web;
};

static void *run_server(void *context)
{
    const struct server *const server = context;
    server->module->run(server->web);
    return NULL;
}

static void announce(const struct session *session, const struct web_config *config)
{
    char what[48];
    (void)snprintf(what, sizeof what, "profiles of process %d", session->target.collection.pid);
    command_announce(what, &config->settings->listen, "/debug/pprof/");
    if (!listen_address_is_local(&config->settings->listen) && !config->token[0])
        (void)fputs("pprofd: warning: listening beyond loopback with no token, so anyone who can "
                    "connect can profile the process; set --token-file\n",
                    stderr);
}

static int serve_until_over(struct session *session, struct server *server,
                            const struct web_config *config, struct reason *why)
{
    pthread_t thread;
    const int error = -pthread_create(&thread, NULL, run_server, server);
    if (error < 0)
        return explain_errno(why, error, "cannot start the web thread");
    announce(session, config);
    enum session_state state;
    do
        state = session_turn(session, NO_DEADLINE);
    while (state == SESSION_ON);
    server->module->interrupt(server->web);
    pthread_join(thread, NULL);
    session_turn(session, 0); /* for requests that came at the last moment */
    server->module->drain(server->web, DRAIN_NS);
    if (state == SESSION_TARGET_ENDED)
        (void)fprintf(stderr, "pprofd: process %d has ended\n", session->target.collection.pid);
    return 0;
}

int attach_serve(struct session *session, const struct web_module *module,
                 struct settings *settings, struct reason *why)
{
    const struct target *const target = &session->target;
    char token[TOKEN_MAX];
    struct reason unused;
    if (!settings->name[0] && settings_set(settings, "name", target->name, &unused) < 0)
        (void)snprintf(settings->name, sizeof settings->name, "%d", target->collection.pid);
    session_catch_signals();
    int error = settings_read_token(settings, token, why);
    CLEANUP(close_fd) int listener = error < 0 ? error : settings_listen(settings, why);
    if (listener < 0)
        return command_advise_on_listener(listener, why);
    const struct web_config config = {
        .service = &session->requests.service,
        .settings = settings,
        .token = token,
        .command_line = target->command_line.data ? target->command_line.data : "",
        .command_line_size = target->command_line.size,
        .listener = listener,
        .pid = target->collection.pid};
    struct server server = {.module = module};
    error = module->create(&config, &server.web, why);
    if (error == 0)
        error = serve_until_over(session, &server, &config, why);
    module->destroy(server.web);
    close(take_fd(&listener));
    listen_remove(&settings->listen);
    return error;
}
