/* Keeps perf events on the processes that have no channel, at the wanted rate. */
#pragma once

#include "collector/gather/perf/events.h"

struct remote;
struct remotes;

/* Zero it and set the first member. */
struct sampler {
    struct remotes *remotes;

    int hz;                      /* 0 while it is off */
    int rings_error;             /* from opening them at this rate */
    struct reason rings_refusal; /* and why */
    struct rings rings;          /* open only while there are events */
    struct events events;
    bool lacks_chains; /* a process has come to need them since its events were opened */
};

/* 0 takes every event off. This also replaces events that lack chains. */
void sampler_set_rate(struct sampler *sampler, int hz);
/* Moves a process to REMOTE_SAMPLED or, on failure, to REMOTE_REFUSED. */
int sampler_follow(struct sampler *sampler, struct remote *remote);
/* Hands over the records that are waiting, for all processes. It adds targets, but removes none. */
void sampler_drain(struct sampler *sampler);
/* Closes the events of processes that have ended or joined, unless others have copies. */
void sampler_close_unused(struct sampler *sampler);
