# shellcheck shell=bash
# quick: yes
for i in 1 2 3 4; do echo "int f$i(void) { return $i; }" >"$i.c"; done
echo 'int f1(void), f4(void); int main(void) { return f1() + f4(); }' >main.c
cat >Makefile <<'END'
all: ; @$(MAKE) -s program && echo $(shell echo built) && ./program
program: main.o 1.o 2.o 3.o 4.o ; $(CC) $^ -o $@
END
run make -j4 CFLAGS=-O2
cksum program
