noinst_LTLIBRARIES += libunwinder.la
libunwinder_la_SOURCES = \
	collector/unwind/address_space.c collector/unwind/address_space.h \
	collector/unwind/arch.h \
	collector/unwind/elf_file.c collector/unwind/elf_file.h \
	collector/unwind/elf_layout.c collector/unwind/elf_layout.h \
	collector/unwind/function_range.c collector/unwind/function_range.h \
	collector/unwind/loose_tables.c collector/unwind/loose_tables.h \
	collector/unwind/modules.c collector/unwind/modules.h \
	collector/unwind/rule.h \
	collector/unwind/rule_cache.c collector/unwind/rule_cache.h \
	collector/unwind/unwinder.c collector/unwind/unwinder.h \
	collector/unwind/unwinder_rules.c collector/unwind/unwinder_rules.h \
	collector/unwind/walker.c collector/unwind/walker.h

noinst_LTLIBRARIES += libtables.la
libtables_la_SOURCES = \
	collector/unwind/known_table.c collector/unwind/known_table.h \
	collector/unwind/table_filter.h \
	collector/unwind/tables.c collector/unwind/tables.h
libtables_la_CPPFLAGS = $(AM_CPPFLAGS) $(UNWIND_CFLAGS) $(DW_CFLAGS)
libtables_la_LIBADD = $(UNWIND_LIBS)

if AARCH64
libunwinder_la_SOURCES += collector/unwind/aarch64.c collector/unwind/aarch64.h
libtables_la_SOURCES += collector/unwind/aarch64_tables.c
else
libunwinder_la_SOURCES += collector/unwind/x86_64.c collector/unwind/x86_64.h
libtables_la_SOURCES += collector/unwind/x86_64_tables.c
endif
