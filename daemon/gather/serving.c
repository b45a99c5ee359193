#include "daemon/gather/serving.h"

#include "collector/base/explain.h"
#include "daemon/command.h"
#include "daemon/gather/thread_name.h"
#include "web/web.h"

#include <stdio.h>

#define DRAIN_NS (10 * SECOND_NS)

int serving_open(struct serving *serving, struct settings *settings, struct reason *why)
{
    *serving = (struct serving){.settings = settings};
    const int error = settings_read_token(settings, serving->token, why);
    serving->listener = error < 0 ? error : settings_listen(settings, why);
    return serving->listener < 0 ? command_advise_on_listener(serving->listener, why) : 0;
}

static void *run_server(void *web)
{
    pprofd_web_module.run(web);
    return NULL;
}

static void name_thread(void *context, pid_t leader)
{
    const struct serving *const serving = context;
    char name[THREAD_NAME_MAX];
    (void)snprintf(name, sizeof name, SERVING_NAME_PREFIX "%d", leader);
    if (serving->web)
        pthread_setname_np(serving->thread, name);
}

static void announce(const struct serving *serving, const char *what)
{
    command_announce(what, &serving->settings->listen, "/debug/pprof/");
    if (!listen_address_is_local(&serving->settings->listen) && !serving->token[0])
        (void)fputs("pprofd: warning: listening beyond loopback with no token, so anyone who can "
                    "connect can profile the process; set --token-file\n",
                    stderr);
}

int serving_start(struct serving *serving, struct session *session, const struct web_store *store,
                  const struct buffer *command_line, const char *what, struct reason *why)
{
    const struct web_config config = {.service = session_service(session),
                                      .store = store,
                                      .figures = serving->figures,
                                      .settings = serving->settings,
                                      .token = serving->token,
                                      .command_line = command_line->data ? command_line->data : "",
                                      .command_line_size = command_line->size,
                                      .listener = serving->listener,
                                      .pid = session_pid(session)};
    struct web *web;
    int error = pprofd_web_module.create(&config, &web, why);
    if (error < 0)
        return error;
    error = -pthread_create(&serving->thread, NULL, run_server, web);
    if (error < 0) {
        pprofd_web_module.destroy(web);
        return explain_errno(why, error, "cannot start the web thread");
    }
    serving->web = web;
    session_follow_leader(session, name_thread, serving);
    if (serving->listener >= 0)
        announce(serving, what);
    return 0;
}

void serving_stop(struct serving *serving, struct session *session, const char *reason)
{
    if (serving->web) {
        pprofd_web_module.interrupt(serving->web);
        pthread_join(serving->thread, NULL);
        session_cut_short(session, reason);
        pprofd_web_module.drain(serving->web, DRAIN_NS);
        pprofd_web_module.destroy(serving->web);
        serving->web = NULL;
    }
    close_fd(&serving->listener);
    serving->listener = -1;
}
