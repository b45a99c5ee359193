noinst_LTLIBRARIES += libchannel.la
libchannel_la_SOURCES = \
	collector/channel/channel.h \
	collector/channel/code_notice.h \
	collector/channel/doorbell.c collector/channel/doorbell.h \
	collector/channel/errand.h collector/channel/event_period.h \
	collector/channel/estimate.h \
	collector/channel/family_key.c collector/channel/family_key.h \
	collector/channel/export_call.h \
	collector/channel/hello.h \
	collector/channel/label_sets.c collector/channel/label_sets.h \
	collector/channel/reader.c collector/channel/reader.h \
	collector/channel/record.h \
	collector/channel/ring.c collector/channel/ring.h \
	collector/channel/rule.h \
	collector/channel/rule_cache.c collector/channel/rule_cache.h \
	collector/channel/signal_value.h \
	collector/channel/thread_context.h \
	collector/channel/thread_slot.h \
	collector/channel/tracing.h \
	collector/channel/untrusted.h

noinst_LTLIBRARIES += liblive.la
liblive_la_SOURCES = collector/channel/live_table.c collector/channel/live_table.h

# The terms that every later layer shares with the channel.
noinst_LTLIBRARIES += libterms.la
libterms_la_SOURCES = \
	collector/channel/counters.c collector/channel/counters.h \
	collector/channel/frame.c collector/channel/frame.h \
	collector/channel/kind.h \
	collector/channel/span.c collector/channel/span.h
