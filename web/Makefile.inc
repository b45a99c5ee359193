include web/ui/Makefile.inc
