noinst_LTLIBRARIES += libcommand.la
libcommand_la_SOURCES = daemon/command.c daemon/command.h

LIBDIR_FROM_BINDIR = $(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')

bin_PROGRAMS += pprofd
pprofd_SOURCES = \
	daemon/installation.c daemon/installation.h \
	daemon/main.c \
	daemon/program.c daemon/program.h \
	daemon/run.c daemon/run.h
pprofd_CPPFLAGS = $(AM_CPPFLAGS) -DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"'
pprofd_LDADD = libcommand.la libbase.la
