noinst_LTLIBRARIES += libcommand.la
libcommand_la_SOURCES = daemon/command.c daemon/command.h daemon/descriptors.c daemon/descriptors.h \
	daemon/private_program.c daemon/private_program.h

include daemon/disk/Makefile.inc

LIBDIR_FROM_BINDIR = $(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')

bin_PROGRAMS += pprofd
pprofd_SOURCES = $(command_sources) daemon/module_check.c daemon/module_check.h
command_sources = \
	daemon/installation.c daemon/installation.h \
	daemon/main.c \
	daemon/program.c daemon/program.h \
	daemon/filter_trial.c daemon/filter_trial.h \
	daemon/run.c daemon/run.h \
	daemon/supervise/forwarding.c daemon/supervise/forwarding.h \
	daemon/supervise/handshake.h \
	daemon/supervise/helper.c daemon/supervise/helper.h \
	daemon/supervise/kernel_check.c daemon/supervise/kernel_check.h \
	daemon/supervise/supervisor.c daemon/supervise/supervisor.h \
	daemon/supervise/terminal.c daemon/supervise/terminal.h
pprofd_CPPFLAGS = $(AM_CPPFLAGS) -DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"' -DIS_BUNDLED=0
pprofd_LDADD = libcommand.la libnamespace.la libbase.la

# Only scripts/bundle builds it.
EXTRA_PROGRAMS = pprofd-static
CLEANFILES += pprofd-static
pprofd_static_SOURCES = $(command_sources)
pprofd_static_CPPFLAGS = $(AM_CPPFLAGS) -DLIBDIR_FROM_BINDIR='"../lib"' -DIS_BUNDLED=1
pprofd_static_LDADD = libcommand.la libbase.la
pprofd_static_LDFLAGS = -all-static

privateexecdir = $(pkglibdir)
privateexec_PROGRAMS = pprofd-serve
include daemon/download/Makefile.inc
include daemon/push/Makefile.inc

pprofd_serve_SOURCES = \
	daemon/open/file_service.c daemon/open/file_service.h \
	daemon/open/open_file.c daemon/open/open_file.h \
	daemon/serve/answer.c daemon/serve/answer.h \
	daemon/serve/archive.c daemon/serve/archive.h \
	daemon/serve/past_service.c daemon/serve/past_service.h \
	daemon/serve/catalog.c daemon/serve/catalog.h \
	daemon/serve/claims.c daemon/serve/claims.h \
	daemon/serve/feed.c daemon/serve/feed.h \
	daemon/serve/front.c daemon/serve/front.h \
	daemon/serve/gatherer.c daemon/serve/gatherer.h \
	daemon/serve/idle.c daemon/serve/idle.h \
	daemon/serve/listing.c daemon/serve/listing.h \
	daemon/serve/main.c \
	daemon/serve/proxy.c daemon/serve/proxy.h \
	daemon/serve/relay.c daemon/serve/relay.h \
	daemon/serve/renamed_answer.c daemon/serve/renamed_answer.h \
	daemon/serve/serve.c daemon/serve/serve.h \
	daemon/serve/service.c daemon/serve/service.h \
	daemon/serve/share.h \
	daemon/serve/subscription.c daemon/serve/subscription.h \
	daemon/serve/subscriptions.c daemon/serve/subscriptions.h \
	$(download_client_sources) $(push_client_sources) $(web_la_SOURCES)
pprofd_serve_CPPFLAGS = $(web_la_CPPFLAGS) $(SYSTEMD_CFLAGS)
pprofd_serve_LDADD = libcommand.la libdisk.la libpprof_file.la $(web_la_LIBADD) $(SYSTEMD_LIBS)

privateexec_PROGRAMS += group-watch
group_watch_SOURCES = daemon/supervise/group/main.c daemon/supervise/group/protocol.h
group_watch_LDADD = libcommand.la libbase.la

include daemon/gather/Makefile.inc
include daemon/top/Makefile.inc

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = daemon/completions/pprofd
