/* How comments reach the open requests and the history. A comment about one process is left out of
 * a request for another; `pid` is 0 for one that concerns all. */
#pragma once

#include "collector/gather/sample.h"

struct profile_request;
struct requests;
struct snapshot;

void requests_note(struct requests *requests, pid_t pid, enum profile_kind kind, const char *text);
/* A note that will not be given again, so the history keeps it even during a flush. */
void requests_note_event(struct requests *requests, pid_t pid, enum profile_kind kind,
                         const char *text);
/* A note that another process sent. These never crowd out the others. */
void requests_note_from(struct requests *requests, pid_t pid, enum profile_kind kind,
                        const char *text);
void request_note(struct profile_request *request, const char *text);

/* From these, a CPU profile can say when most of its time was the kernel's. */
void requests_add_kernel_share(struct requests *requests, pid_t pid,
                               const struct kernel_share *share);
void request_explain_kernel(const struct profile_request *request, struct snapshot *snapshot);
