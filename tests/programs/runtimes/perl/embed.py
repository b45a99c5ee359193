"""Loads the given libperl, and has it run a sub for ever."""

import ctypes
import sys


def run_perl(library):
    words = [b"perl", b"-e", b"sub embedded { $count++ while 1 } embedded()"]
    arguments = (ctypes.c_char_p * (len(words) + 1))(*words)
    library.Perl_sys_init(ctypes.byref(ctypes.c_int(len(words))),
                          ctypes.byref(ctypes.pointer(arguments)))
    library.perl_alloc.restype = ctypes.c_void_p
    interpreter = ctypes.c_void_p(library.perl_alloc())
    library.perl_construct(interpreter)
    library.perl_parse(interpreter, None, len(words), arguments, None)
    library.perl_run(interpreter)


run_perl(ctypes.CDLL(sys.argv[1]))
