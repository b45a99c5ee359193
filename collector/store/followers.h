/* Those that take the history's news, to keep it elsewhere. Each has one of the history's journals.
 * While that is off, as at first, its next news is made from the history itself. */
#pragma once

#include "collector/store/news.h"
#include "collector/store/store.h"

struct requests;

struct follower {
    bool is_following;
    bool was_told_idle;
    int wake_fd;
    uint32_t woken_second;
    int64_t since_ns; /* of its next news, on the monotonic clock */
};

bool followers_exist(const struct requests *requests);
/* As in struct profile_service, with the lock held. */
int followers_add(struct requests *requests, int64_t since_unix_ns, int wake_fd,
                  struct follower **result);
int followers_take_news(struct requests *requests, struct follower *follower, struct news *news);
void followers_remove(struct requests *requests, struct follower *follower);
/* Wakes those that are due. */
void followers_tick(struct requests *requests);
