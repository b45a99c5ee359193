/* Turns perf's records into CPU samples, and into news of the target's threads and code. */
#pragma once

#include "daemon/attach/events.h"
#include "daemon/attach/ledger.h"

/* Zero it and set the first three members. */
struct sampler {
    struct target *target;
    struct roster *roster;
    int epoll_fd;

    int hz; /* 0 while it is off */
    struct rings rings;
    struct events events;
    struct ledger ledger;
};

/* 0 takes every event off the target. After a failure it is off. */
int sampler_set_rate(struct sampler *sampler, int hz, struct reason *why);
void sampler_drain(struct sampler *sampler);
/* Drains, and accounts for the time that no sample covered. Call it a few times a second. */
void sampler_settle(struct sampler *sampler);
/* Comments on whatever its samples leave out. */
void sampler_explain(const struct sampler *sampler, enum profile_kind kind);
