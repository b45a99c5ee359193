# The gatherer, and what it stands on.
gather_libraries = libgather.la libruntimes.la libfile_namers.la libtracers.la libunwinder.la libwalker.la libchannel.la liblive.la

noinst_LTLIBRARIES += libgather.la
libgather_la_SOURCES = \
	collector/gather/account.c collector/gather/account.h \
	collector/gather/allowance.c collector/gather/allowance.h \
	collector/gather/census.c collector/gather/census.h \
	collector/gather/compose.c collector/gather/compose.h \
	collector/gather/cpu.c collector/gather/cpu.h \
	collector/gather/cpu_balance.c collector/gather/cpu_balance.h \
	collector/gather/cpu_fill.c collector/gather/cpu_fill.h \
	collector/gather/cpu_timers.c collector/gather/cpu_timers.h \
	collector/gather/descendants.c collector/gather/descendants.h \
	collector/gather/drain.c collector/gather/drain.h \
	collector/gather/dump.c collector/gather/dump.h \
	collector/gather/family_balance.c collector/gather/family_balance.h \
	collector/gather/fast.c collector/gather/fast.h \
	collector/gather/fork_pace.h \
	collector/gather/gatherer.c collector/gather/gatherer.h \
	collector/gather/heap.c collector/gather/heap.h \
	collector/gather/heap_outside.c collector/gather/heap_outside.h \
	collector/gather/inspect.c collector/gather/inspect.h \
	collector/gather/kernel_stacks.c collector/gather/kernel_stacks.h \
	collector/gather/local.c collector/gather/local.h \
	collector/gather/off_tick_events.c collector/gather/off_tick_events.h \
	collector/gather/sample.c collector/gather/sample.h \
	collector/gather/saved_stack.c collector/gather/saved_stack.h \
	collector/gather/signallers.c collector/gather/signallers.h \
	collector/gather/stack_request.c collector/gather/stack_request.h \
	collector/gather/steering.c collector/gather/steering.h \
	collector/gather/spans.c collector/gather/spans.h \
	collector/gather/target.c collector/gather/target.h \
	collector/gather/task.c collector/gather/task.h \
	collector/gather/thread_name.c collector/gather/thread_name.h \
	collector/gather/thread_table.c collector/gather/thread_table.h \
	collector/gather/tick_counts.c collector/gather/tick_counts.h \
	collector/gather/title.c collector/gather/title.h \
	collector/gather/wall.c collector/gather/wall.h \
	collector/gather/wall_history.c collector/gather/wall_private.h collector/gather/wall_thread.c \
	collector/gather/workspace.h

# Its targets, when it is in a pprofd process.
noinst_LTLIBRARIES += libremote.la
libremote_la_SOURCES = \
	collector/gather/perf/events.c collector/gather/perf/events.h \
	collector/gather/perf/records.c collector/gather/perf/records.h \
	collector/gather/perf/rings.c collector/gather/perf/rings.h \
	collector/gather/perf/sampler.c collector/gather/perf/sampler.h \
	collector/gather/perf/stack.c collector/gather/perf/stack.h \
	collector/gather/remote/attach.c \
	collector/gather/remote/children.c collector/gather/remote/children.h \
	collector/gather/remote/closer.c collector/gather/remote/closer.h \
	collector/gather/remote/doorbell_threads.c collector/gather/remote/doorbell_threads.h \
	collector/gather/remote/errand_event.c collector/gather/remote/errand_event.h \
	collector/gather/remote/join_forecast.c collector/gather/remote/join_forecast.h \
	collector/gather/remote/joined.c \
	collector/gather/remote/joins.c collector/gather/remote/joins.h \
	collector/gather/remote/reaped.c collector/gather/remote/reaped.h \
	collector/gather/remote/remote.c collector/gather/remote/remote.h \
	collector/gather/remote/remote_table.c \
	collector/gather/remote/remotes.c collector/gather/remote/remotes.h \
	collector/gather/remote/side_thread.c collector/gather/remote/side_thread.h \
	collector/gather/remote/tracer_proxy.c collector/gather/remote/tracer_proxy.h \
	collector/gather/remote/unjoined.c

# A call has one name for both sizes of time, and ARM has two names for one call.
collector/gather/syscall_names.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo '#include <sys/syscall.h>' | $(CPP_FOR_NAMES) | \
		sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/[SYS_\1] = "\1",/p' | \
		sed -e '/SYS_arm_sync_file_range/d' -e 's/_time64",/",/' > $@
CPP_FOR_NAMES = $(CC) $(CPPFLAGS) -E -dM -x c -
BUILT_SOURCES += collector/gather/syscall_names.h
CLEANFILES += collector/gather/syscall_names.h
