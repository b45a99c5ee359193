# What session.h needs, for pprofd-gather.
session_sources = daemon/session/exports.c daemon/session/exports.h \
	daemon/session/roots.c daemon/session/roots.h \
	daemon/session/session.c daemon/session/session.h
session_libraries = libremote.la librequests.la libstore.la libtables.la $(gather_libraries)
