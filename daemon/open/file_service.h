/* A profile service whose one profile is a pprof file's. */
#pragma once

#include "collector/store/service.h"
#include "proto/address_names.h"
#include "proto/pprof_file.h"

/* It points into itself. */
struct file_service {
    struct profile_service service;
    struct snapshot_names lent_names; /* the file's, for snapshots that must not free them */
    struct pprof_file file;
    struct profile_type types[PROFILE_TYPE_COUNT];
};

/* The caller closes the service whatever the result. */
int file_service_open(struct file_service *service, const char *path, struct reason *why);
/* For struct held_names. The context is a struct file_service. */
int file_service_offer_names(void *context, struct address_names *addresses, struct reason *why);
void file_service_close(struct file_service *service);
