# What also runs on a host's threads. Users also link libchannel.la and libbase.la.
noinst_LTLIBRARIES += libwalker.la
libwalker_la_SOURCES = \
	collector/unwind/arch.h \
	collector/unwind/sleeper_arch.h \
	collector/unwind/stack_copy.c collector/unwind/stack_copy.h \
	collector/unwind/walker.c collector/unwind/walker.h

noinst_LTLIBRARIES += libdecoder.la
libdecoder_la_SOURCES = collector/unwind/instruction.h

# Users also link libwalker.la.
noinst_LTLIBRARIES += libunwinder.la
libunwinder_la_LIBADD = libdecoder.la
libunwinder_la_SOURCES = \
	collector/unwind/address_space.c collector/unwind/address_space.h \
	collector/unwind/claims.h \
	collector/unwind/code_reader.c collector/unwind/code_reader.h \
	collector/unwind/code_rules.h \
	collector/unwind/code_state.c collector/unwind/code_state.h \
	collector/unwind/descriptor_search.c collector/unwind/descriptor_search.h \
	collector/unwind/elf_file.c collector/unwind/elf_file.h \
	collector/unwind/tls_reference.c collector/unwind/tls_reference.h \
	collector/unwind/elf_layout.c collector/unwind/elf_layout.h \
	collector/unwind/file_rules.c collector/unwind/file_rules.h \
	collector/unwind/frame_pointer.c \
	collector/unwind/function_range.c collector/unwind/function_range.h \
	collector/unwind/kept_code.c collector/unwind/kept_code.h \
	collector/unwind/link_register.h \
	collector/unwind/loose_tables.c collector/unwind/loose_tables.h \
	collector/unwind/mending.c collector/unwind/mending.h \
	collector/unwind/modules.c collector/unwind/modules.h \
	collector/unwind/moved_text.c collector/unwind/moved_text.h \
	collector/unwind/perf_registers.h \
	collector/unwind/program_name.c collector/unwind/program_name.h \
	collector/unwind/sframe.c collector/unwind/sframe.h \
	collector/unwind/sleeper.c collector/unwind/sleeper.h collector/unwind/sleeper_private.h \
	collector/unwind/untabled.c collector/unwind/untabled.h \
	collector/unwind/unwinder.c collector/unwind/unwinder.h \
	collector/unwind/unwinder_rules.c collector/unwind/unwinder_rules.h

noinst_LTLIBRARIES += libtables.la
libtables_la_SOURCES = \
	collector/unwind/debug_frame.c collector/unwind/debug_frame.h \
	collector/unwind/known_table.c collector/unwind/known_table.h \
	collector/unwind/table_filter.h \
	collector/unwind/tables.c collector/unwind/tables.h
libtables_la_CPPFLAGS = $(AM_CPPFLAGS) $(UNWIND_CFLAGS) $(DW_CFLAGS) $(ZLIB_CFLAGS) \
	$(DECOMPRESSION_CFLAGS)
libtables_la_LIBADD = $(UNWIND_LIBS) $(ZLIB_LIBS) $(DECOMPRESSION_LIBS)

if AARCH64
libwalker_la_SOURCES += collector/unwind/aarch64/registers.h collector/unwind/aarch64/sleeper.c
libdecoder_la_SOURCES += collector/unwind/aarch64/instruction.c collector/unwind/no_decoder.c
libunwinder_la_SOURCES += collector/unwind/aarch64/code.c \
	collector/unwind/aarch64/link_register.c collector/unwind/aarch64/perf_registers.c
libtables_la_SOURCES += collector/unwind/aarch64/tables.c
endif

# It compiles for any processor, so that its tests and its fuzz target run on any.
EXTRA_LTLIBRARIES = libarm_reader.la
libarm_reader_la_SOURCES = \
	collector/unwind/arm/decode_arm.c collector/unwind/arm/decode_thumb.c \
	collector/unwind/arm/decoder.h \
	collector/unwind/arm/decoding.c collector/unwind/arm/decoding.h \
	collector/unwind/arm/exidx.c collector/unwind/arm/exidx.h \
	collector/unwind/arm/exits.c collector/unwind/arm/exits.h \
	collector/unwind/arm/landmarks.c collector/unwind/arm/landmarks.h \
	collector/unwind/arm/paths.c collector/unwind/arm/paths.h \
	collector/unwind/arm/reader.c collector/unwind/arm/reader.h \
	collector/unwind/arm/state.c collector/unwind/arm/state.h \
	collector/unwind/arm/survey.c collector/unwind/arm/survey.h \
	collector/unwind/arm/text.c collector/unwind/arm/text.h
CLEANFILES += libarm_reader.la

if ARM
libunwinder_la_LIBADD += libarm_reader.la
libwalker_la_SOURCES += collector/unwind/arm/registers.h collector/unwind/arm/sleeper.c
libdecoder_la_SOURCES += collector/unwind/arm/instruction.c collector/unwind/no_decoder.c
libunwinder_la_SOURCES += collector/unwind/arm/code.c \
	collector/unwind/arm/link_register.c collector/unwind/arm/module.c \
	collector/unwind/arm/module.h collector/unwind/arm/perf_registers.c
libtables_la_SOURCES += collector/unwind/arm/tables.c
endif

if X86_64
libwalker_la_SOURCES += collector/unwind/x86_64/registers.h collector/unwind/x86_64/sleeper.c
libdecoder_la_SOURCES += collector/unwind/x86_64/instruction.c
libunwinder_la_SOURCES += collector/unwind/x86_64/code.c \
	collector/unwind/x86_64/link_register.c collector/unwind/x86_64/perf_registers.c
libtables_la_SOURCES += collector/unwind/x86_64/tables.c
endif
