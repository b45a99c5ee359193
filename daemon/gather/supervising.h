/* The gatherer of `pprofd run --supervise`. It lasts as long as the program and its descendants do,
 * whatever becomes of the supervisor. */
#pragma once

/* `socket` leads to the supervisor: see daemon/supervise/handshake.h. Returns the exit status. */
int gather_supervised(int socket);
