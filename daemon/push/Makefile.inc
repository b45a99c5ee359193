# For the programs that take --push-otlp. They also have the sources of daemon/supervise/helper.c.
push_client_sources = daemon/push/client.c daemon/push/client.h daemon/push/protocol.h

privateexec_PROGRAMS += pprofd-push
pprofd_push_SOURCES = \
	daemon/disk/open_chunk.c daemon/disk/open_chunk.h \
	daemon/privilege/powers.c daemon/privilege/powers.h \
	daemon/push/body.c daemon/push/body.h \
	daemon/push/endpoint.c daemon/push/endpoint.h \
	daemon/push/interval.c daemon/push/interval.h \
	daemon/push/kept_file.c daemon/push/kept_file.h \
	daemon/push/main.c \
	daemon/push/pairs.c daemon/push/pairs.h \
	daemon/push/protocol.h \
	daemon/push/receiver.c daemon/push/receiver.h \
	daemon/push/report.c daemon/push/report.h \
	daemon/push/resource.c daemon/push/resource.h \
	daemon/push/sources.c daemon/push/sources.h \
	daemon/push/transfer.c daemon/push/transfer.h
nodist_pprofd_push_SOURCES = proto/pyroscope.pb-c.c proto/pyroscope.pb-c.h
pprofd_push_CPPFLAGS = $(libproto_la_CPPFLAGS) $(CURL_CFLAGS)
pprofd_push_LDADD = libcommand.la libproto.la libsymbol.la libsnapshot.la libterms.la libbase.la \
	$(CURL_LIBS)

BUILT_SOURCES += $(nodist_pprofd_push_SOURCES)
CLEANFILES += $(nodist_pprofd_push_SOURCES)
