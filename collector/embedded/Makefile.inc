noinst_LTLIBRARIES += librequests.la
librequests_la_SOURCES = \
	collector/embedded/answers.c \
	collector/embedded/requests.c collector/embedded/requests.h collector/embedded/requests_private.h \
	collector/embedded/service.h

pkglib_LTLIBRARIES += agent.la
agent_la_SOURCES = \
	collector/embedded/agent.c collector/embedded/agent.h \
	collector/embedded/agent_module.h \
	collector/embedded/backtrace.c collector/embedded/backtrace.h \
	collector/embedded/collector.c collector/embedded/collector.h \
	collector/embedded/exports.c collector/embedded/exports.h \
	collector/channel/family_key.c collector/channel/family_key.h \
	collector/embedded/heap_source.c \
	collector/embedded/intake.c collector/embedded/intake.h \
	collector/embedded/host_symbol.c collector/embedded/host_symbol.h \
	collector/embedded/late_names.c collector/embedded/late_names.h \
	collector/embedded/leader.c collector/embedded/leader.h \
	collector/embedded/lifecycle.c collector/embedded/lifecycle.h \
	collector/embedded/locks_source.c \
	collector/embedded/member.c collector/embedded/member.h \
	collector/embedded/members.c collector/embedded/members.h \
	collector/embedded/module.c \
	collector/embedded/parking.c collector/embedded/parking.h \
	collector/embedded/reader.c collector/embedded/reader.h \
	collector/embedded/reports.c collector/embedded/reports.h \
	collector/embedded/reports_module.h \
	collector/embedded/runtimes_module.c collector/embedded/runtimes_module.h \
	collector/embedded/server.c collector/embedded/server.h \
	collector/embedded/waits.c \
	collector/embedded/waits_module.c collector/embedded/waits_module.h \
	collector/embedded/wire.c collector/embedded/wire.h \
	collector/sample/runtimes.c
agent_la_LIBADD = libnamespace.la librequests.la libstore.la libsnapshot.la libsample.la libsleeper.la \
	libunwinder.la liblive.la libbase.la
agent_la_LDFLAGS = $(MODULE_LDFLAGS)

pkglib_LTLIBRARIES += tables.la
tables_la_SOURCES = collector/embedded/reader_module.c
tables_la_LIBADD = libtables.la libunwinder.la libbase.la
tables_la_LDFLAGS = $(LIBRARY_MODULE_LDFLAGS) -Wl,--gc-sections

# The agent must tell the same time as the library.
agent_la_SOURCES += collector/capture/preload/own_clock.c
