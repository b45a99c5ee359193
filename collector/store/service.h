/* The two tables by which whatever gathers profiles and the web module know each other. */
#pragma once

#include "collector/base/settings.h"
#include "collector/channel/counters.h"
#include "collector/store/news.h"
#include "collector/store/timeline.h"

enum { OPEN_REQUESTS_MAX = 64 };

struct profile_query {
    enum profile_kind kind;
    int64_t duration_ns; /* of a window that starts now; 0 for the present state or the past */
    int64_t delay_ns;    /* for the present state: how long from now it is to be taken */
    /* A window in the history, or both 0. For the heap, `to_unix_ns` alone is a moment. */
    int64_t from_unix_ns;
    int64_t to_unix_ns;
    bool until_now; /* `to_unix_ns` had not passed when it was asked for, however long ago */
    int hz;         /* 0 for the default */
    pid_t pid;      /* 0 for the whole family */
    bool signal;    /* sleeping threads may be signalled */
    bool kernel;    /* of a CPU window: with the kernel's frames */
    bool peak;      /* of the heap: what was live when most was, in place of what is live now */
    /* A filter. The answer keeps its room for spans for these, but may hold other samples too. */
    struct trace_span trace;
};

struct profile_request;
struct profile_type;
struct follower;

/* Where profiles come from. Any thread that shares the profiler's descriptors may call these;
 * none waits for the host. */
struct profile_service {
    void *context;
    uint32_t kinds; /* bit (1 << kind) for each kind that `begin` takes */
    /* Null, or a file's own in place of `profile_types`. There are as many, and the unused ones
     * have no name. */
    const struct profile_type *types;
    /* It has no present, as a store has not. A query with no `from` or `to` is for its last moment,
     * or for its last `duration_ns`. */
    bool is_past;
    _Atomic uint32_t kinds_off; /* those among them whose source is switched off */
    /* An eventfd that becomes readable when some request may have finished, or when
     * take_unmapped may have something. */
    int ready_fd;

    /* -EBUSY past OPEN_REQUESTS_MAX. -ERANGE for a past window of which nothing is held, and
     * -ESRCH for an unknown pid, where that can be told. */
    int (*begin)(void *context, const struct profile_query *query, struct profile_request **request,
                 struct reason *why);
    /* Fills an empty snapshot once the request has finished; -EAGAIN until then. */
    int (*take)(void *context, struct profile_request *request, struct snapshot *snapshot);
    /* What an unfinished request has so far, so that names can be found ahead of time. */
    int (*peek)(void *context, struct profile_request *request, struct snapshot *snapshot);
    /* Frees a request, finished or not. */
    void (*end)(void *context, struct profile_request *request);

    /* A module_opener. */
    int (*open_module)(void *context, uint64_t serial);
    /* Fills an empty list, which the caller frees even on failure. On success it owes a save_names
     * for each module, after which that module's file is closed. May be null. */
    int (*take_unmapped)(void *context, struct unmapped_modules *unmapped);
    /* Copies what a names_writer made, which may be nothing, for open_module to give from now on.
     */
    void (*save_names)(void *context, uint64_t serial, const struct buffer *names);
    /* For /symbol: the module at an address, as the leader or a profile has it. -ENOENT if none. */
    int (*find_module)(void *context, uint64_t address, struct module_info *module);
    void (*read_counters)(void *context, struct counters *counters);
    /* Fills an empty timeline, which the caller frees whatever the result. */
    int (*read_timeline)(void *context, const struct timeline_query *query,
                         struct timeline *timeline);

    /* These three may be null. The first news has what the history holds from `since_unix_ns` on.
     * Unless `wake_fd` is -1, that eventfd is written to about once a second, but not again after
     * idle news until some thread has run. -EBUSY if there are too many followers, and -ERANGE if
     * no history is kept. */
    int (*follow)(void *context, int64_t since_unix_ns, int wake_fd, struct follower **follower);
    /* Fills empty news, which the caller frees whatever the result. It has all that any request
     * which has finished has. */
    int (*take_news)(void *context, struct follower *follower, struct news *news);
    void (*unfollow)(void *context, struct follower *follower);
};

/* A store on disk that the service's history is being written to. */
struct web_store {
    void *context;
    /* Before each answer, so that the store has all that it has. If the query reaches back beyond
     * the snapshot, this replaces it. Without `is_held`, the service had nothing of that time. */
    int (*complete)(void *context, const struct profile_query *query, bool is_held,
                    struct snapshot *snapshot, struct reason *why);
    /* In place of the service's. */
    int (*read_timeline)(void *context, const struct timeline_query *query,
                         struct timeline *timeline);
};

/* More rows for /metrics. */
struct web_figures {
    const struct counter_description *descriptions;
    const _Atomic uint64_t *values;
    size_t count;
};

/* What is pointed to outlives the server. */
struct web_config {
    const struct profile_service *service;
    const struct web_store *store;   /* or null */
    const struct settings *settings; /* with the name filled in */
    const char *token;               /* empty for none */
    const char *command_line;        /* as at start: each argument ends with NUL */
    size_t command_line_size;
    int listener; /* stays the caller's. With -1, the server only saves the names of unmapped files.
                   */
    pid_t pid;    /* of the process that is profiled; 0 for this one */
    const struct web_figures *figures; /* or null */
};

struct web;

/* The server has no thread of its own and no state tied to one. Until a client connects or names
 * must be saved, it neither allocates nor wakes. A forked child may abandon a server and create
 * another. */
struct web_module {
    int (*create)(const struct web_config *config, struct web **web, struct reason *why);
    /* Serves until interrupted. It may be called again, on another thread, with the same
     * descriptors under the same numbers; connections and open requests carry on. */
    void (*run)(struct web *web);
    /* From any thread that shares the descriptors: makes the present or next `run` return soon. */
    void (*interrupt)(struct web *web);
    /* From any thread. While it is set, naming is cut short, and profiles say so. */
    void (*set_hurry)(bool is_set);
    /* After `run` has returned, when the process is about to end: answers the requests that can be
     * taken now, sending for at most `timeout_ns`. With none open it does not allocate. */
    void (*drain)(struct web *web, int64_t timeout_ns);
    void (*destroy)(struct web *web);
    /* Writes a snapshot as gzipped pprof, with names. Needs no server. */
    int (*write_profile)(const struct profile_service *service, const struct snapshot *snapshot,
                         int fd);
};

/* The one symbol that web.so exports: a const struct web_module. */
#define WEB_MODULE_SYMBOL "pprofd_web_module"
