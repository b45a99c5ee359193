/* What the profile services over a store and over a file have in common. */
#pragma once

#include "collector/store/service.h"

/* Marks a service as past, and gives it an eventfd, which the caller closes. It has no counters and
 * opens no module: its profiles carry their names, and their paths may be another machine's. */
int past_service_open(struct profile_service *service);
