/* Known stacks to unwind. A scenario runs on a thread of its own, named "scenario", and stays busy
 * at the bottom of its stack until it is stopped. tests/harness/scenarios.py has the frames that
 * each must show. One runs at a time. */
#pragma once

/* Returns once the thread exists. Ends the program if there is no such scenario. */
void scenario_start(const char *name);
void scenario_stop(void);
