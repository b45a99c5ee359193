# From a snapshot to pprof or text. Users also link libsymbol.la, libsnapshot.la and libbase.la.
noinst_LTLIBRARIES += libproto.la
libproto_la_SOURCES = \
	proto/dump.c \
	proto/fit.c proto/fit.h \
	proto/folded.c \
	proto/formats.h \
	proto/grouped.c \
	proto/labels.h \
	proto/merge.c proto/merge.h \
	proto/names.c proto/names.h \
	proto/output.c proto/output.h \
	proto/pprof.c \
	proto/render.c proto/render.h \
	proto/table.c proto/table.h \
	proto/types.c proto/types.h
nodist_libproto_la_SOURCES = proto/profile.pb-c.c proto/profile.pb-c.h
libproto_la_CPPFLAGS = $(AM_CPPFLAGS) $(PROTOBUF_CFLAGS) $(ZLIB_CFLAGS)
libproto_la_LIBADD = $(PROTOBUF_LIBS) $(ZLIB_LIBS)

proto/profile.pb-c.c: proto/profile.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/proto/profile.proto
proto/profile.pb-c.h: proto/profile.pb-c.c

BUILT_SOURCES += $(nodist_libproto_la_SOURCES)
CLEANFILES += $(nodist_libproto_la_SOURCES)
EXTRA_DIST += proto/profile.proto
