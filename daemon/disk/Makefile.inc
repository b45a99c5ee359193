# The store on disk. Users also link libproto.la and what that needs.
noinst_LTLIBRARIES += libdisk.la
libdisk_la_SOURCES = \
	daemon/disk/addresses.c \
	daemon/disk/command_line.c \
	daemon/disk/database.c daemon/disk/database.h \
	daemon/disk/disk.h \
	daemon/disk/ending.c daemon/disk/ending.h \
	daemon/disk/locks.c daemon/disk/locks.h \
	daemon/disk/open_chunk.c daemon/disk/open_chunk.h \
	daemon/disk/parts.c daemon/disk/parts.h \
	daemon/disk/points.c daemon/disk/points.h \
	daemon/disk/profile.c \
	daemon/disk/range.c daemon/disk/range.h \
	daemon/disk/repair.c daemon/disk/repair.h \
	daemon/disk/retention.c daemon/disk/retention.h \
	daemon/disk/schema.c daemon/disk/schema.h \
	daemon/disk/sealing.c daemon/disk/sealing.h \
	daemon/disk/services.c daemon/disk/services.h \
	daemon/disk/spans.c daemon/disk/spans.h \
	daemon/disk/timeline.c \
	daemon/disk/writer.c
libdisk_la_CPPFLAGS = $(AM_CPPFLAGS) $(SQLITE_CFLAGS) $(DECOMPRESSION_CFLAGS)
libdisk_la_LIBADD = $(SQLITE_LIBS) $(DECOMPRESSION_LIBS)
