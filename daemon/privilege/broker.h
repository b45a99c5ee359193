/* The process that keeps root's powers. It trusts nothing in a request. */
#pragma once

#include "daemon/privilege/privilege.h"

/* Sends one reply to say whether it could start, and then answers until the socket is closed. */
void broker_serve(int socket, const struct privilege_config *config);
