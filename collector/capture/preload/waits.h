/* The library's side of labels, spans, freezing and profiles without HTTP. */
#pragma once

/* The calling thread has started another, from `caller`. */
void waits_thread_created(const void *caller);
