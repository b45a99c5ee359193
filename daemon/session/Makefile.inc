# What session.h needs, for pprofd-gather.
session_sources = \
	daemon/attach/events.c daemon/attach/events.h \
	daemon/attach/glance.c daemon/attach/glance.h \
	daemon/attach/jit_names.c daemon/attach/jit_names.h \
	daemon/attach/ledger.c daemon/attach/ledger.h \
	daemon/attach/registers.h \
	daemon/attach/rings.c daemon/attach/rings.h \
	daemon/attach/roll_call.c daemon/attach/roll_call.h \
	daemon/attach/roster.c daemon/attach/roster.h \
	daemon/attach/rounds.c daemon/attach/rounds.h \
	daemon/attach/sampler.c daemon/attach/sampler.h \
	daemon/attach/stack.c daemon/attach/stack.h \
	daemon/attach/target.c daemon/attach/target.h \
	daemon/session/session.c daemon/session/session.h \
	collector/channel/family_key.c collector/channel/family_key.h
session_libraries = librequests.la libstore.la libsample.la libsleeper.la libtables.la libunwinder.la

if AARCH64
session_sources += daemon/attach/aarch64.c
else
session_sources += daemon/attach/x86_64.c
endif
