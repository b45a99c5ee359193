/* The profile of where threads were started. */
#pragma once

#include "collector/sample/source.h"
#include "collector/sample/threads.h"

/* On a thread that has just started another from `caller`. `self` is its slot, or null. */
void threadcreate_record(struct thread *self, const void *caller);
