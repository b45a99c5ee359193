#include "collector/embedded/server.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/namespace/heap.h"
#include "collector/embedded/namespace/loader.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum { WEB_STACK_BYTES = BY_WORD_SIZE(4 << 20, 2 << 20), WEB_THREAD = 1 };

#define DRAIN_NS SECOND_NS
#define UNHURRIED_WAIT_NS SECOND_NS
#define PAUSE_WAIT_NS (3 * SECOND_NS)

static void *serve(void *context)
{
    struct server *const server = context;
    prctl(PR_SET_NAME, "pprofd-web");
    namespace_enter();
    server->agent->local.target.own_threads[WEB_THREAD] = gettid();
    counter_publish(&server->starts, server->starts + 1);
    do {
        server->module->run(server->web);
        exports_serve(&server->agent->exports, server->module);
    } while (!atomic_exchange(&server->pausing, false));
    if (server->drain)
        server->module->drain(server->web, DRAIN_NS);
    counter_publish(&server->ends, server->starts);
    return NULL;
}

int server_load(struct server *server, struct reason *why)
{
    if (server->module)
        return 0;
    struct reason cause;
    server->module =
        namespace_load(server->agent->host.module_directory, "web.so", WEB_MODULE_SYMBOL, &cause);
    return server->module ? 0 : explain(why, -ENOENT, "cannot load the web module: %s", cause.text);
}

void server_preload_token(struct server *server)
{
    struct stat status;
    struct reason why;
    /* Reading anything but a regular file could block, or take the host's input. */
    if (!server->has_token && stat(server->agent->settings.token_file, &status) == 0 &&
        S_ISREG(status.st_mode))
        server->has_token = settings_read_token(&server->agent->settings, server->token, &why) == 0;
}

int server_resume(struct server *server)
{
    const uint32_t start = server->starts + 1;
    server->pausing = false;
    server->module->set_hurry(false);
    const int error =
        server->agent->host.create_thread(&server->thread, WEB_STACK_BYTES, serve, server);
    server->running = error == 0;
    /* Until it has stored its id, the census would take it for one of the host's. */
    if (server->running)
        counter_await(&server->starts, start, PAUSE_WAIT_NS);
    return -error;
}

static int create(struct server *server, struct reason *why)
{
    struct agent *const agent = server->agent;
    if (server->command_line.size == 0)
        proc_read(agent->gatherer.proc, &server->command_line, "self/cmdline");
    server->config.service = &agent->requests.service;
    server->config.settings = &agent->settings;
    server->config.token = server->token;
    server->config.command_line = server->command_line.data ? server->command_line.data : "";
    server->config.command_line_size = server->command_line.size;
    int error = server_load(server, why);
    if (error < 0)
        return error;
    namespace_enter();
    error = server->module->create(&server->config, &server->web, why);
    if (error < 0)
        return error;
    server->drain = false;
    error = server_resume(server);
    return error < 0 ? explain_errno(why, error, "cannot start the web thread") : 0;
}

int server_open(struct server *server, int listener, struct reason *why)
{
    server->config.listener = listener;
    /* Listening again makes clients see our credentials, and not our predecessor's. */
    if (listener >= 0)
        listen(listener, SOMAXCONN);
    int error =
        server->has_token ? 0 : settings_read_token(&server->agent->settings, server->token, why);
    server->has_token = error == 0;
    if (error == 0 && listener < 0) {
        error = settings_listen(&server->agent->settings, why);
        server->config.listener = MAXIMUM(error, -1);
    }
    if (error >= 0)
        error = create(server, why);
    if (error < 0)
        server_close(server, true);
    return error;
}

int server_listener(const struct server *server)
{
    return server->config.listener;
}

void server_serve_exports(struct server *server)
{
    if (server->running)
        server->module->interrupt(server->web);
}

/* Naming large files can take far longer than the host should wait. */
static bool await_end(struct server *server)
{
    if (counter_await(&server->ends, server->starts, UNHURRIED_WAIT_NS))
        return true;
    server->module->set_hurry(true);
    return counter_await(&server->ends, server->starts, PAUSE_WAIT_NS - UNHURRIED_WAIT_NS);
}

bool server_pause(struct server *server, bool drain)
{
    struct agent *const agent = server->agent;
    if (!server->running)
        return true;
    server->drain = drain;
    server->pausing = true;
    server->module->interrupt(server->web);
    lock_release(&agent->lock);
    const bool ended = await_end(server);
    if (ended)
        pthread_join(server->thread, NULL);
    lock_take(&agent->lock);
    server->running = !ended;
    if (ended)
        agent->local.target.own_threads[WEB_THREAD] = 0;
    return ended;
}

bool server_try_pause(struct server *server)
{
    if (server_pause(server, false))
        return true;
    /* Whichever thread takes the flag decides. */
    if (!atomic_exchange(&server->pausing, false))
        return server_pause(server, false);
    server->module->set_hurry(false);
    return false;
}

void server_close(struct server *server, bool destroy)
{
    struct agent *const agent = server->agent;
    if (destroy && server->web && !server->running) {
        lock_release(&agent->lock);
        namespace_enter();
        server->module->destroy(server->web);
        lock_take(&agent->lock);
        server->web = NULL;
    }
    if (server->config.listener < 0)
        return;
    close(take_fd(&server->config.listener));
    listen_remove(&agent->settings.listen);
}

void server_forget(struct server *server)
{
    private_heap_recover();
    server->web = NULL;
    server->running = false;
    server->config.listener = -1;
    server->ends = server->starts;
}

void server_forget_settings(struct server *server)
{
    server->has_token = false;
}
