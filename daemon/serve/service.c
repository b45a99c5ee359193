/* Examines and reaches a service's socket. Any user can put anything in the runtime directory, so
 * an entry is pinned with O_PATH, never followed, and used only through that descriptor. */
#include "daemon/serve/service.h"

#include "collector/base/parse.h"
#include "collector/base/runtime_dir.h"
#include "daemon/serve/gatherer.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <systemd/sd-login.h>

static const char INSTANCE_MARK = '~';

static int pin_socket(int directory_fd, const char *entry, struct stat *file)
{
    CLEANUP(close_fd) int fd = openat(directory_fd, entry, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, file) < 0)
        return -errno;
    return S_ISSOCK(file->st_mode) ? take_fd(&fd) : -ENOTSOCK;
}

static int connect_pinned(int pinned_fd, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", pinned_fd);
    CLEANUP(close_fd) int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    return take_fd(&fd);
}

/* Inode numbers are reused at once, hence the time. */
static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_uid == b->st_uid &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Leaves valid UTF-8 that is safe on a terminal and cannot be mistaken for an instance's number. */
static void make_printable(char *text)
{
    json_auto_t *as_utf8 = json_string(text);
    for (; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte == 0x7f || byte == INSTANCE_MARK || (byte > 0x7f && !as_utf8))
            *text = '_';
    }
}

static void find_user(struct service *service)
{
    const struct passwd *account = getpwuid(service->file.st_uid);
    if (account && strlen(account->pw_name) < sizeof service->user)
        strcpy(service->user, account->pw_name);
    else
        snprintf(service->user, sizeof service->user, "%u", service->file.st_uid);
    make_printable(service->user);
}

static bool has_ended(pid_t pid)
{
    return pid < 0 || (pid > 0 && getsid(pid) < 0 && errno == ESRCH);
}

/* A scope, such as a login session, is left out: its name changes from one start to the next. */
static void find_process(struct service *service, int connection_fd)
{
    struct ucred peer = {.pid = -1};
    getsockopt(connection_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    service->listener = has_ended(peer.pid) ? -1 : peer.pid;
    service->is_gatherer = service->listener > 0 && gatherer_is_local(service->listener);
    CLEANUP(free_pointer) char *unit = NULL;
    if (service->listener > 0 && sd_pid_get_unit(service->listener, &unit) >= 0 &&
        strrchr(unit, '.') && strcmp(strrchr(unit, '.'), ".service") == 0)
        snprintf(service->unit, sizeof service->unit, "%s", unit);
}

int service_examine(int directory_fd, const char *entry, const struct service *known,
                    struct service *service)
{
    struct service found = {.listener = -1};
    if (runtime_dir_parse_entry(entry, found.name, sizeof found.name, &found.instance) < 0)
        return -EINVAL;
    CLEANUP(close_fd) const int pinned_fd = pin_socket(directory_fd, entry, &found.file);
    if (pinned_fd < 0)
        return pinned_fd;
    const bool is_known = known && is_same_file(&known->file, &found.file);
    if (is_known)
        found = *known;

    /* A datagram shows that a stream socket lives without filling a stopped service's queue. Only
     * a connection tells who listens, and that changes when a service daemonizes. */
    const bool needs_process = has_ended(found.listener);
    CLEANUP(close_fd)
    const int fd = connect_pinned(pinned_fd, needs_process ? SOCK_STREAM : SOCK_DGRAM);
    if (needs_process ? fd < 0 && fd != -EAGAIN : fd != -EPROTOTYPE)
        return fd < 0 ? fd : -EPROTOTYPE;
    if (needs_process)
        find_process(&found, fd);
    found.pid = found.is_gatherer ? gatherer_find_program(found.listener) : found.listener;
    if (!is_known) {
        snprintf(found.entry, sizeof found.entry, "%s", entry);
        make_printable(found.name);
        find_user(&found);
    }
    *service = found;
    return 0;
}

/* Among users of one rank, a live service has the older claim to a name. */
void service_from_store(const struct stored_service *stored, struct service *service)
{
    *service = (struct service){.file = {.st_uid = stored->user, .st_ctim.tv_sec = INT32_MAX},
                                .instance = 1,
                                .pid = stored->last_run.pid,
                                .is_past = true};
    snprintf(service->entry, sizeof service->entry, "%s", stored->name);
    const char *mark = strrchr(stored->name, INSTANCE_MARK);
    int64_t instance;
    if (mark && parse_integer(mark + 1, 2, INT32_MAX, &instance) == 0)
        service->instance = (int)instance;
    else
        mark = strchr(stored->name, '\0');
    snprintf(service->name, sizeof service->name, "%.*s", (int)(mark - stored->name), stored->name);
    make_printable(service->name);
    for (char *slash; (slash = strchr(service->name, '/'));)
        *slash = '_';
    find_user(service);
    struct reason ending;
    run_describe(&stored->last_run, &ending);
    snprintf(service->state, sizeof service->state, "%s%.140s",
             stored->last_run.ending == RUN_GOING_ON || stored->last_run.ending == RUN_LEFT
                 ? "Stored: "
                 : "Ended: ",
             ending.text);
}

bool service_has_socket(const struct service *service, const struct stat *file)
{
    return is_same_file(&service->file, file);
}

int service_connect(int directory_fd, const struct service *service)
{
    struct stat file = {0};
    CLEANUP(close_fd) const int pinned_fd = pin_socket(directory_fd, service->entry, &file);
    if (pinned_fd < 0)
        return pinned_fd;
    return is_same_file(&file, &service->file) ? connect_pinned(pinned_fd, SOCK_STREAM) : -ESTALE;
}

static void format(const struct service *service, bool with_user, int instance,
                   char text[TARGET_MAX])
{
    const int length = snprintf(text, TARGET_MAX, "%s%s%s", with_user ? service->user : "",
                                with_user ? "/" : "", service->name);
    if (instance > 1)
        snprintf(text + length, TARGET_MAX - (size_t)length, "%c%d", INSTANCE_MARK, instance);
}

void service_stored_name(const struct service *service, char name[TARGET_MAX])
{
    if (service->is_past)
        snprintf(name, TARGET_MAX, "%.*s", STORED_NAME_MAX, service->entry);
    else
        format(service, false, service->instance, name);
}

void service_label(const struct service *service, char label[TARGET_MAX])
{
    format(service, !service->holds_name, 1, label);
}

void service_target(const struct service *service, char target[TARGET_MAX])
{
    const uid_t owner = service->file.st_uid;
    const bool is_trusted = owner == 0 || owner == geteuid();
    format(service, !(is_trusted && service->holds_name), service->instance, target);
}

bool service_answers_to(const struct service *service, const char *target)
{
    char own[TARGET_MAX];
    format(service, strchr(target, '/') || !service->holds_name, service->instance, own);
    return strcmp(own, target) == 0;
}
