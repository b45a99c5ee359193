noinst_LTLIBRARIES += libsnapshot.la
libsnapshot_la_SOURCES = collector/store/snapshot.c collector/store/snapshot.h
