include web/ui/Makefile.inc

# The loop, the guarded server and the pages' files. Users also link libproto.la and libbase.la.
noinst_LTLIBRARIES += libhttp.la
libhttp_la_SOURCES = \
	web/assets.c web/assets.h \
	web/connection.h \
	web/escape.c web/escape.h \
	web/guard.c web/guard.h \
	web/http.h web/http_request.c web/http_server.c \
	web/loop.c web/loop.h
libhttp_la_CPPFLAGS = $(AM_CPPFLAGS) $(MHD_CFLAGS)
HTTP_LIBS = $(MHD_LIBS) -lresolv
libhttp_la_LIBADD = libpage.la $(HTTP_LIBS)

pkglib_LTLIBRARIES += web.la
web_la_SOURCES = \
	web/index.c \
	web/metrics.c web/metrics.h \
	web/module.c \
	web/namer.c web/namer.h \
	web/profiles.c \
	web/query.c web/query.h \
	web/routes.c \
	web/status.c \
	web/stream.c web/stream_format.h \
	web/symbol.c web/symbol.h \
	web/web.h
web_la_CPPFLAGS = $(AM_CPPFLAGS) $(DW_CFLAGS) $(MHD_CFLAGS) $(JANSSON_CFLAGS)
web_la_LDFLAGS = $(LIBRARY_MODULE_LDFLAGS) -Wl,-z,defs -export-symbols-regex '^pprofd_web_module$$'
web_la_LIBADD = libhttp.la libproto.la libsymbol.la libsnapshot.la libterms.la libbase.la \
	$(JANSSON_LIBS)
