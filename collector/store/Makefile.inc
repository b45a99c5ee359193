noinst_LTLIBRARIES += libsnapshot.la
libsnapshot_la_SOURCES = \
	collector/store/call_tree.c collector/store/call_tree.h \
	collector/store/news.h \
	collector/store/past_window.h \
	collector/store/series.h \
	collector/store/snapshot.c collector/store/snapshot.h \
	collector/store/timeline.h

noinst_LTLIBRARIES += libstore.la
libstore_la_SOURCES = \
	collector/store/history.c collector/store/history.h \
	collector/store/history_entry.c collector/store/history_entry.h \
	collector/store/live_totals.c collector/store/live_totals.h \
	collector/store/sites.c collector/store/sites.h \
	collector/store/span_log.c collector/store/span_log.h \
	collector/store/store.c collector/store/store.h \
	collector/store/store_export.c \
	collector/store/tally.c collector/store/tally.h \
	collector/store/text_table.c collector/store/text_table.h \
	collector/store/totals.c collector/store/totals.h

noinst_LTLIBRARIES += librequests.la
librequests_la_SOURCES = \
	collector/store/answers.c \
	collector/store/export_query.c collector/store/export_query.h \
	collector/store/followers.c collector/store/followers.h \
	collector/store/kernel_names.c collector/store/kernel_names.h \
	collector/store/late_names.c collector/store/late_names.h \
	collector/store/notes.c collector/store/notes.h \
	collector/store/past.c \
	collector/store/recorder.c collector/store/recorder.h \
	collector/store/requests.c collector/store/requests.h collector/store/requests_private.h \
	collector/store/service.h
