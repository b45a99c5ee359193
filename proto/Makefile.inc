# From a snapshot to pprof or text. Users also link libsymbol.la, libsnapshot.la and libbase.la.
noinst_LTLIBRARIES += libproto.la
libproto_la_SOURCES = \
	proto/address_names.c proto/address_names.h \
	proto/chunk.c proto/chunk.h \
	proto/chunk_arguments.c proto/chunk_arguments.h \
	proto/chunk_bytes.c proto/chunk_bytes.h \
	proto/chunk_from_news.c \
	proto/chunk_names.h \
	proto/chunk_shortfalls.h \
	proto/chunk_to_snapshot.c \
	proto/debug_files.c proto/debug_files.h \
	proto/dump.c \
	proto/fit.c proto/fit.h \
	proto/folded.c \
	proto/formats.h \
	proto/grouped.c \
	proto/labels.h \
	proto/merge.c proto/merge.h \
	proto/names.c proto/names.h \
	proto/otlp.c proto/otlp.h \
	proto/otlp_dictionary.c proto/otlp_dictionary.h \
	proto/output.c proto/output.h \
	proto/pprof.c \
	proto/render.c proto/render.h \
	proto/table.c proto/table.h \
	proto/types.c proto/types.h
nodist_libproto_la_SOURCES = proto/chunk.pb-c.c proto/chunk.pb-c.h proto/otlp.pb-c.c proto/otlp.pb-c.h \
	proto/profile.pb-c.c proto/profile.pb-c.h
libproto_la_CPPFLAGS = $(AM_CPPFLAGS) $(PROTOBUF_CFLAGS) $(ZLIB_CFLAGS)
libproto_la_LIBADD = $(PROTOBUF_LIBS) $(ZLIB_LIBS)

# The reader of pprof files, which no host needs. Users also link libproto.la.
noinst_LTLIBRARIES += libpprof_file.la
libpprof_file_la_SOURCES = \
	proto/pprof_file.c proto/pprof_file.h \
	proto/pprof_kind.c \
	proto/pprof_message.h \
	proto/pprof_to_snapshot.c \
	proto/pprof_unpack.c
libpprof_file_la_CPPFLAGS = $(libproto_la_CPPFLAGS)

proto/%.pb-c.c proto/%.pb-c.h: proto/%.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/proto/$*.proto

BUILT_SOURCES += $(nodist_libproto_la_SOURCES)
CLEANFILES += $(nodist_libproto_la_SOURCES)
EXTRA_DIST += proto/chunk.proto proto/otlp.proto proto/profile.proto proto/pyroscope.proto
