libbase_la_SOURCES += \
	collector/base/listen.h \
	collector/base/parse.h \
	collector/base/settings.h
