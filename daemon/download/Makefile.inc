# For the programs that take --debuginfod. They also link libsymbol.la and libcommand.la.
download_client_sources = daemon/download/client.c daemon/download/client.h \
	daemon/supervise/helper.c daemon/supervise/helper.h

privateexec_PROGRAMS += pprofd-download
pprofd_download_SOURCES = \
	daemon/download/confinement.c daemon/download/confinement.h \
	daemon/download/main.c \
	daemon/download/protocol.h
pprofd_download_CPPFLAGS = $(AM_CPPFLAGS) $(DEBUGINFOD_CFLAGS)
pprofd_download_LDADD = libcommand.la libbase.la $(DEBUGINFOD_LIBS)
