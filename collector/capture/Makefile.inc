capture_sources = \
	collector/capture/agent_module.h \
	collector/capture/backtrace.c collector/capture/backtrace.h \
	collector/capture/capture.c collector/capture/capture.h \
	collector/capture/capture_calls.h \
	collector/capture/errands.c collector/capture/errands.h \
	collector/capture/freeze.c collector/capture/freeze.h \
	collector/capture/handler.c collector/capture/handler.h \
	collector/capture/heap.c collector/capture/heap.h \
	collector/capture/interrupted.c collector/capture/interrupted.h \
	collector/capture/labels.c collector/capture/labels.h \
	collector/capture/loading.c collector/capture/loading.h \
	collector/capture/lock_debt.h \
	collector/capture/off_tick.c collector/capture/off_tick.h \
	collector/capture/profiling.c collector/capture/profiling.h \
	collector/capture/registry.c collector/capture/registry.h \
	collector/capture/reports.c collector/capture/reports.h \
	collector/capture/signal_stack.h \
	collector/capture/stack_reader.c collector/capture/stack_reader.h \
	collector/capture/supervised/agent.c collector/capture/supervised/agent.h \
	collector/capture/supervised/export.c collector/capture/supervised/export.h \
	collector/capture/supervised/inherited_rules.c collector/capture/supervised/inherited_rules.h \
	collector/capture/supervised/join.c collector/capture/supervised/join.h \
	collector/capture/supervised/tracer_thread.c collector/capture/supervised/tracer_thread.h \
	collector/capture/thread_life.c collector/capture/thread_life.h \
	collector/capture/thread_signal.c collector/capture/thread_signal.h \
	collector/capture/thread_start.h \
	collector/capture/timers.c collector/capture/timers.h \
	collector/capture/tracer_list.c collector/capture/tracer_list.h \
	collector/capture/tracer_setup.c

include collector/capture/preload/Makefile.inc
include collector/capture/musl/Makefile.inc
