include daemon/session/Makefile.inc

privateexec_PROGRAMS += pprofd-gather
pprofd_gather_SOURCES = \
	daemon/gather/attaching.c daemon/gather/attaching.h \
	daemon/gather/main.c \
	daemon/gather/profiler.c daemon/gather/profiler.h \
	daemon/gather/recording.c daemon/gather/recording.h \
	daemon/gather/serving.c daemon/gather/serving.h \
	daemon/gather/supervising.c daemon/gather/supervising.h \
	daemon/gather/thread_name.h \
	daemon/gather/wakeups.c daemon/gather/wakeups.h \
	daemon/output/destination.c daemon/output/destination.h \
	daemon/output/functions.c daemon/output/functions.h \
	daemon/output/profile_file.c daemon/output/profile_file.h \
	daemon/output/saved_page.c daemon/output/saved_page.h \
	daemon/output/summary.c daemon/output/summary.h \
	daemon/privilege/bounded.c daemon/privilege/bounded.h \
	daemon/privilege/broker.c daemon/privilege/broker.h \
	daemon/privilege/client.c daemon/privilege/client.h \
	daemon/privilege/files.c daemon/privilege/files.h \
	daemon/privilege/message.c daemon/privilege/message.h \
	daemon/privilege/powers.c daemon/privilege/powers.h \
	daemon/privilege/privilege.c daemon/privilege/privilege.h \
	daemon/privilege/spare_threads.c daemon/privilege/spare_threads.h \
	daemon/privilege/targets.c daemon/privilege/targets.h \
	daemon/push/feeder.c daemon/push/feeder.h \
	daemon/record/link.c daemon/record/link.h \
	daemon/record/recorder.c daemon/record/recorder.h \
	daemon/record/store_process.c daemon/record/store_process.h \
	$(download_client_sources) $(push_client_sources) $(session_sources) $(web_la_SOURCES)
pprofd_gather_CPPFLAGS = $(web_la_CPPFLAGS)
pprofd_gather_LDADD = libcommand.la libdisk.la $(session_libraries) $(web_la_LIBADD)
pprofd_gather_LDFLAGS = -Wl,--gc-sections
