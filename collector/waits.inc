include_HEADERS += collector/pprofd_waits.h
