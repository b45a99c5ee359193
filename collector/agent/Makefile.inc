noinst_LTLIBRARIES += librequests.la
librequests_la_SOURCES = \
	collector/agent/answers.c \
	collector/agent/requests.c collector/agent/requests.h collector/agent/requests_private.h \
	collector/agent/service.h

pkglib_LTLIBRARIES += agent.la
agent_la_SOURCES = \
	collector/agent/agent.c collector/agent/agent.h \
	collector/agent/agent_module.h \
	collector/agent/backtrace.c collector/agent/backtrace.h \
	collector/agent/collector.c collector/agent/collector.h \
	collector/agent/exports.c collector/agent/exports.h \
	collector/agent/family_key.c collector/agent/family_key.h \
	collector/agent/heap_source.c \
	collector/agent/intake.c collector/agent/intake.h \
	collector/agent/late_names.c collector/agent/late_names.h \
	collector/agent/leader.c collector/agent/leader.h \
	collector/agent/lifecycle.c collector/agent/lifecycle.h \
	collector/agent/locks_source.c \
	collector/agent/member.c collector/agent/member.h \
	collector/agent/members.c collector/agent/members.h \
	collector/agent/module.c \
	collector/agent/parking.c collector/agent/parking.h \
	collector/agent/reader.c collector/agent/reader.h \
	collector/agent/reports.c collector/agent/reports.h \
	collector/agent/reports_module.h \
	collector/agent/runtimes_module.c collector/agent/runtimes_module.h \
	collector/agent/server.c collector/agent/server.h \
	collector/agent/waits.c \
	collector/agent/waits_module.c collector/agent/waits_module.h \
	collector/agent/wire.c collector/agent/wire.h \
	collector/sample/runtimes.c
agent_la_LIBADD = librequests.la libstore.la libsnapshot.la libsample.la libsleeper.la \
	libunwinder.la liblive.la libbase.la
agent_la_LDFLAGS = $(MODULE_LDFLAGS)

pkglib_LTLIBRARIES += tables.la
tables_la_SOURCES = collector/agent/reader_module.c
tables_la_LIBADD = libtables.la libunwinder.la libbase.la
tables_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,--gc-sections
