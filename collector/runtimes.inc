include_HEADERS += collector/pprofd_runtimes.h
