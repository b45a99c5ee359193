/* One profiled service: a live socket in the runtime directory, or what a store has of one. Only
 * `name`, `instance` and a gatherer's `pid` are the service's own word. The rest comes from the
 * kernel. */
#pragma once

#include "daemon/disk/disk.h"

#include <limits.h>
#include <sys/stat.h>

enum { USER_NAME_MAX = 64, TARGET_MAX = USER_NAME_MAX + SERVICE_NAME_MAX + 16 };

struct service {
    char entry[NAME_MAX + 1]; /* the socket's file name, or the name in the store */
    struct stat file;         /* its owner is the service's user */
    char name[SERVICE_NAME_MAX];
    int instance; /* tells apart a user's services of one name, from 1 */
    char user[USER_NAME_MAX];
    pid_t listener; /* the process that holds it: 0 if in another namespace, -1 if not known yet */
    bool is_gatherer;
    pid_t pid;               /* of the program, likewise */
    char unit[NAME_MAX + 1]; /* its systemd service, or empty */
    bool holds_name;         /* see claims.h */
    bool is_past;            /* it is only in the store */
    char state[160];         /* how it ended, or why it is not stored; or empty */
};

/* Fills in `service` from an entry of the directory. A service that is known already is copied
 * from `known`, which may be null, and is not disturbed. Fails with -EACCES if the socket is not
 * ours to use, and with some other error if the entry is anything but a service's live socket. */
int service_examine(int directory_fd, const char *entry, const struct service *known,
                    struct service *service);
void service_from_store(const struct stored_service *stored, struct service *service);
bool service_has_socket(const struct service *service, const struct stat *file);
/* A non-blocking connection to that very socket, or -EAGAIN if its queue is full. */
int service_connect(int directory_fd, const struct service *service);

/* Its name in a store, among those of its user. */
void service_stored_name(const struct service *service, char name[TARGET_MAX]);
/* NAME if it holds the name, otherwise USER/NAME. */
void service_label(const struct service *service, char label[TARGET_MAX]);
/* What to give as target= to reach this user's service and never another's. */
void service_target(const struct service *service, char target[TARGET_MAX]);
bool service_answers_to(const struct service *service, const char *target);
