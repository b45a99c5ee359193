/* The library's side of labels, freezing and profiles without HTTP. */
#pragma once

/* After each start, on the thread that started it. */
void waits_started(void);
/* The calling thread has started another, from `caller`. */
void waits_thread_created(const void *caller);
