privateexec_PROGRAMS += pprofd-attach
pprofd_attach_SOURCES = \
	daemon/attach/events.c daemon/attach/events.h \
	daemon/attach/glance.c daemon/attach/glance.h \
	daemon/attach/jit_names.c daemon/attach/jit_names.h \
	daemon/attach/ledger.c daemon/attach/ledger.h \
	daemon/attach/main.c \
	daemon/attach/recording.c daemon/attach/recording.h \
	daemon/attach/registers.h \
	daemon/attach/rings.c daemon/attach/rings.h \
	daemon/attach/roll_call.c daemon/attach/roll_call.h \
	daemon/attach/roster.c daemon/attach/roster.h \
	daemon/attach/rounds.c daemon/attach/rounds.h \
	daemon/attach/sampler.c daemon/attach/sampler.h \
	daemon/attach/serving.c daemon/attach/serving.h \
	daemon/attach/session.c daemon/attach/session.h \
	daemon/attach/stack.c daemon/attach/stack.h \
	daemon/attach/target.c daemon/attach/target.h \
	daemon/installation.c daemon/installation.h
pprofd_attach_CPPFLAGS = $(AM_CPPFLAGS) -DLIBDIR_FROM_BINDIR='".."'
pprofd_attach_LDADD = libcommand.la librequests.la libstore.la libsnapshot.la libsample.la \
	libsleeper.la libtables.la libunwinder.la libbase.la
pprofd_attach_LDFLAGS = -Wl,--gc-sections

if AARCH64
pprofd_attach_SOURCES += daemon/attach/aarch64.c
else
pprofd_attach_SOURCES += daemon/attach/x86_64.c
endif
