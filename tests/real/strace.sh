# shellcheck shell=bash
# quick: yes
run strace -qq -e trace=chdir,exit_group -e signal=none -e inject=chdir:error=EPERM \
    env -C /tmp true
