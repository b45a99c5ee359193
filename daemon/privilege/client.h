/* The gatherer's end of the socket to its broker. Any thread may use it. */
#pragma once

#include "daemon/privilege/message.h"

/* Sends the calls of collector/base/access.h through `socket` from now on. */
void client_open(int socket);
/* The reply's code, or a negative errno if there is none. */
int64_t client_call(const struct message *request, struct message *reply);
