# shellcheck shell=bash
echo 'int main(void) { for (volatile int i = 0; i < 200000000; i++); }' | cc -xc - -o main
run gdb -nx -batch -ex run main | sed -E 's/process [0-9]+//'
