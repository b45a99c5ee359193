pkglib_LTLIBRARIES += agent.la
agent_la_SOURCES = \
	collector/embedded/agent.c collector/embedded/agent.h \
	collector/embedded/collector.c collector/embedded/collector.h \
	collector/embedded/disposal.c collector/embedded/disposal.h \
	collector/embedded/exports.c collector/embedded/exports.h \
	collector/embedded/family_time.c collector/embedded/family_time.h \
	collector/embedded/host_symbol.c collector/embedded/host_symbol.h \
	collector/embedded/intake.c collector/embedded/intake.h \
	collector/embedded/leader.c collector/embedded/leader.h \
	collector/embedded/ledger.c collector/embedded/ledger.h \
	collector/embedded/ledger_account.h \
	collector/embedded/lifecycle.c collector/embedded/lifecycle.h \
	collector/embedded/member.c collector/embedded/member.h \
	collector/embedded/module.c \
	collector/embedded/outbox.c collector/embedded/outbox.h \
	collector/embedded/parking.c collector/embedded/parking.h \
	collector/embedded/peer.h \
	collector/embedded/peers.c collector/embedded/peers.h \
	collector/embedded/peers_flush.c \
	collector/embedded/peers_handover.c \
	collector/embedded/peers_messages.c \
	collector/embedded/reader.c collector/embedded/reader.h \
	collector/embedded/safe_file.c collector/embedded/safe_file.h \
	collector/embedded/server.c collector/embedded/server.h \
	collector/embedded/wire.c collector/embedded/wire.h
agent_la_LIBADD = libnamespace.la librequests.la libstore.la libsnapshot.la $(gather_libraries) \
	libterms.la libbase.la
agent_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,--gc-sections

pkglib_LTLIBRARIES += tables.la
tables_la_SOURCES = collector/embedded/reader_module.c
tables_la_LIBADD = libtables.la libunwinder.la libwalker.la libchannel.la libbase.la
tables_la_LDFLAGS = $(LIBRARY_MODULE_LDFLAGS) -Wl,--gc-sections
