libbase_la_SOURCES += \
	collector/base/explain.c collector/base/explain.h \
	collector/base/listen.c collector/base/listen.h \
	collector/base/parse.c collector/base/parse.h \
	collector/base/runtime_dir.c collector/base/runtime_dir.h \
	collector/base/settings.c collector/base/settings.h
