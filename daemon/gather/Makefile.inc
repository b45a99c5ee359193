include daemon/session/Makefile.inc

privateexec_PROGRAMS += pprofd-gather
pprofd_gather_SOURCES = \
	daemon/gather/main.c \
	daemon/gather/recording.c daemon/gather/recording.h \
	daemon/gather/serving.c daemon/gather/serving.h \
	daemon/gather/wakeups.c daemon/gather/wakeups.h \
	$(session_sources) $(web_la_SOURCES)
pprofd_gather_CPPFLAGS = $(web_la_CPPFLAGS)
pprofd_gather_LDADD = libcommand.la $(session_libraries) $(web_la_LIBADD)
pprofd_gather_LDFLAGS = -Wl,--gc-sections
