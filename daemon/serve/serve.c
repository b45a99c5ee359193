/* The daemon's life: its port, its one event loop, and what it tells systemd. */
#include "daemon/serve/serve.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/runtime_dir.h"
#include "daemon/command.h"
#include "daemon/download/client.h"
#include "daemon/serve/front.h"
#include "daemon/serve/past_service.h"
#include "daemon/serve/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

/* No one user's services can take all the open requests. */
enum {
    WAITING_MAX = 2 * RELAY_PER_USER_MAX,
    CLIENTS_MAX = 3 * RELAY_PER_USER_MAX,
    SCAN_SECONDS = 10, /* so that names stay claimed while nobody asks */
};

struct daemon {
    struct archive archive;
    struct loop *loop; /* the archive's */
    struct disk *disk;
    struct push_client push;
    struct subscriptions *subscriptions; /* for either of those */
    struct proxy proxy;
    struct profile_service no_modules; /* for the namer */
    struct namer namer;
    int listener, signal_fd;
    struct loop_watch relay_watch, signal_watch, push_watch;
    struct loop_timer tick;
    int64_t tick_ns;
    bool has_watchdog;
    char token[TOKEN_MAX];
};

static void on_relay(void *context)
{
    relay_run(context);
}

static void on_signal(void *context)
{
    loop_interrupt(context);
}

static void on_pusher(void *context)
{
    push_client_exchange(context);
}

static void on_tick(void *context)
{
    struct daemon *daemon = context;
    relay_run(daemon->proxy.relay);
    const int64_t now_ns = monotonic_ns();
    struct reason unused; /* the next request reports it */
    if (daemon->proxy.catalog->path &&
        now_ns - daemon->proxy.catalog->scanned_ns > SCAN_SECONDS * SECOND_NS)
        catalog_scan(daemon->proxy.catalog, &unused);
    if (daemon->has_watchdog)
        sd_notify(0, "WATCHDOG=1");
    loop_timer_set(daemon->loop, &daemon->tick, now_ns + daemon->tick_ns);
}

/* Sets `settings->listen` to the address in use. */
static int open_listener(struct settings *settings, struct reason *why)
{
    const int passed_count = sd_listen_fds(0), fd = SD_LISTEN_FDS_START;
    if (passed_count <= 0 && settings->use_daemon)
        return explain(why, -EINVAL, "\"daemon\" is an address for services, not for pprofd serve");
    if (passed_count <= 0)
        return command_advise_on_listener(listen_open(&settings->listen, why), why);
    if (passed_count > 1 || sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) <= 0)
        return explain(why, -EINVAL, "systemd must pass one listening stream socket");
    struct listen_address *address = &settings->listen;
    *address = (struct listen_address){.size = sizeof address->socket};
    if (getsockname(fd, (struct sockaddr *)&address->socket, &address->size) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return explain_errno(why, -errno, "cannot use the socket that systemd passed");
    return fd;
}

static int start_loop(struct daemon *daemon)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    daemon->signal_fd = signalfd(-1, &endings, SFD_NONBLOCK | SFD_CLOEXEC);
    daemon->signal_watch = (struct loop_watch){on_signal, daemon->loop};
    daemon->relay_watch = (struct loop_watch){on_relay, daemon->proxy.relay};
    int error = daemon->signal_fd < 0 ? -errno : loop_open(daemon->loop);
    if (!error)
        error = loop_watch(daemon->loop, daemon->signal_fd, EPOLLIN, &daemon->signal_watch);
    if (!error)
        error =
            loop_watch(daemon->loop, relay_fd(daemon->proxy.relay), EPOLLIN, &daemon->relay_watch);
    if (error)
        return error;

    uint64_t watchdog_us;
    daemon->has_watchdog = sd_watchdog_enabled(0, &watchdog_us) > 0;
    daemon->tick_ns = SECOND_NS;
    if (daemon->has_watchdog && watchdog_us / 3 < SECOND_NS / MICROSECOND_NS)
        daemon->tick_ns = (int64_t)watchdog_us / 3 * MICROSECOND_NS;
    daemon->tick = (struct loop_timer){.fire = on_tick, .context = daemon};
    loop_timer_set(daemon->loop, &daemon->tick, monotonic_ns());
    return 0;
}

/* Each open request takes two descriptors, and the usual soft limit is 1024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void say(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "pprofd: %s\n", text);
}

static int open_sources(struct daemon *daemon, const struct settings *settings, const char *store,
                        struct reason *why)
{
    if (store)
        return disk_open(store, &daemon->disk, why);
    /* Whoever may create the directory can do so later. Until then the list is empty. */
    struct reason unused;
    runtime_dir_create(settings->runtime_dir, &unused);
    if (!settings->store[0])
        return 0;
    signal(SIGXFSZ, SIG_IGN);
    daemon->disk = disk_new(&(struct disk_config){settings->store, settings->store_bytes,
                                                  settings->history_ns, .say = say});
    return daemon->disk ? 0 : explain(why, -ENOMEM, "out of memory");
}

static int start_following(struct daemon *daemon)
{
    daemon->subscriptions = subscriptions_new(daemon->loop, daemon->proxy.catalog, &daemon->push);
    if (!daemon->subscriptions)
        return -errno;
    if (daemon->disk)
        daemon->proxy.subscriptions = daemon->subscriptions;
    daemon->push_watch = (struct loop_watch){on_pusher, &daemon->push};
    return daemon->push.is_on ? loop_watch(daemon->loop, daemon->push.helper.socket,
                                           EPOLLIN | EPOLLOUT | EPOLLET, &daemon->push_watch)
                              : 0;
}

static int start_renaming(struct daemon *daemon)
{
    int error = past_service_open(&daemon->no_modules);
    if (!error)
        error = namer_open(&daemon->namer, daemon->loop, &daemon->no_modules);
    if (!error)
        daemon->proxy.namer = &daemon->namer;
    return error;
}

static int daemon_start(struct daemon *daemon, struct settings *settings, const char *store,
                        struct reason *why)
{
    raise_descriptor_limit();
    int error = settings_read_token(settings, daemon->token, why);
    if (!error)
        error = push_client_open(&daemon->push, settings, why);
    if (!error)
        error = open_sources(daemon, settings, store, why);
    if (error)
        return error;
    daemon->listener = open_listener(settings, why);
    if (daemon->listener < 0)
        return daemon->listener;

    daemon->proxy = (struct proxy){catalog_new(store ? NULL : settings->runtime_dir, daemon->disk),
                                   relay_new(proxy_on_answer), &daemon->archive,
                                   .figures = push_client_figures(&daemon->push),
                                   .has_token = daemon->token[0] != '\0'};
    error = daemon->proxy.catalog && daemon->proxy.relay ? start_loop(daemon) : -ENOMEM;
    if (!error && daemon->disk)
        error = archive_open(&daemon->archive, daemon->disk, settings, daemon->token);
    if (!error && !store && (daemon->disk || daemon->push.is_on))
        error = start_following(daemon);
    if (!error && !store && downloads_are_on())
        error = start_renaming(daemon);
    if (error)
        return explain_errno(why, error, "cannot start the event loop");
    error = catalog_scan(daemon->proxy.catalog, why);
    if (error)
        return error;
    const struct http_config config = {
        .listener = daemon->listener,
        .token = daemon->token,
        .waiting_max = WAITING_MAX,
        .connections_max = CLIENTS_MAX,
        .handle = front_handle,
        .context = &daemon->proxy,
    };
    return http_server_new(daemon->loop, &config, &daemon->archive.web.server, why);
}

static void daemon_free(struct daemon *daemon)
{
    http_server_free(daemon->archive.web.server);
    archive_close(&daemon->archive);
    namer_close(&daemon->namer);
    close_fd(&daemon->no_modules.ready_fd);
    subscriptions_free(daemon->subscriptions);
    relay_free(&daemon->proxy.relay);
    catalog_free(&daemon->proxy.catalog);
    disk_close(daemon->disk);
    loop_close(daemon->loop);
    close_fd(&daemon->signal_fd);
    close_fd(&daemon->listener);
    push_client_close(&daemon->push);
}

int serve(struct settings *settings, const char *store, struct reason *why)
{
    struct daemon daemon = {.archive.web.loop = {.epoll_fd = -1, .interrupt_fd = -1},
                            .loop = &daemon.archive.web.loop,
                            .no_modules.ready_fd = -1,
                            .listener = -1,
                            .signal_fd = -1};
    const int error = daemon_start(&daemon, settings, store, why);
    if (!error) {
        command_announce(store ? "stored profiles" : "services", &settings->listen, "/");
        if (daemon.proxy.catalog->store_trouble.text[0])
            say(NULL, daemon.proxy.catalog->store_trouble.text);
        if (!listen_address_is_local(&settings->listen) && !daemon.proxy.has_token)
            fputs("pprofd: warning: listening beyond loopback with no token, so anyone who can "
                  "connect can profile every service; set --token-file\n",
                  stderr);
        sd_notify(0, "READY=1");
        loop_run(daemon.loop);
        sd_notify(0, "STOPPING=1");
    }
    daemon_free(&daemon);
    listen_remove(&settings->listen);
    return error;
}
