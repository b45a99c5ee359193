/* The gatherer's side of --store. Each second, on a thread of its own, it names the history's news
 * and hands it to pprofd-store. It does so before each answer too, so that the store holds all that
 * has been served. */
#pragma once

#include "collector/store/service.h"
#include "proto/chunk_names.h"

#include <pthread.h>

/* Zeroed, it records nothing, and the functions after the first do nothing. */
struct recorder {
    const struct settings *settings;
    pid_t store_pid;
    struct web_store for_web;
    pthread_t thread;
    int stop_fd; /* an eventfd */
    bool has_started;

    pthread_mutex_t lock; /* over the rest */
    int socket;           /* -1 once pprofd-store has gone */
    bool awaits_reply;    /* to a request that was given up on */
    const struct profile_service *service;
    struct follower *follower;
    bool has_lost_news;
    struct chunk_origin origin;
    struct symbolizer *symbolizer;
};

/* Starts pprofd-store, with the caller's present rights, so call it before starting any thread.
 * `pid` is the first process. The settings outlive the recorder. */
int recorder_open(struct recorder *recorder, const struct settings *settings, pid_t pid,
                  struct reason *why);
/* The command line outlives the recorder. */
int recorder_start(struct recorder *recorder, const struct profile_service *service, pid_t pid,
                   const struct buffer *command_line, struct reason *why);
/* For struct web_config. Null if it has not started. */
const struct web_store *recorder_for_web(const struct recorder *recorder);
/* Stores the last news, closes the run and waits for that. */
void recorder_close(struct recorder *recorder);
