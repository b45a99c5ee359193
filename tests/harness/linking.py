"""Flags for a program that is linked with the installed libpprofd.so."""

from .paths import PREFIX

LINK_FLAGS = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lpprofd"]
