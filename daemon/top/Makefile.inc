privateexec_PROGRAMS += pprofd-top
pprofd_top_SOURCES = \
	daemon/output/functions.c daemon/output/functions.h \
	daemon/output/summary.c daemon/output/summary.h \
	daemon/top/comparison.c daemon/top/comparison.h \
	daemon/top/from_server.c daemon/top/from_server.h \
	daemon/top/from_store.c daemon/top/from_store.h \
	daemon/top/main.c \
	daemon/top/report.c daemon/top/report.h \
	daemon/top/request.h \
	daemon/top/significance.c daemon/top/significance.h \
	daemon/top/source.c daemon/top/source.h \
	daemon/top/url.c daemon/top/url.h
pprofd_top_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS)
pprofd_top_LDADD = libcommand.la libdisk.la libpprof_file.la libproto.la libsymbol.la \
	libsnapshot.la libterms.la libbase.la $(CURL_LIBS) -lm
