# shellcheck shell=bash
# quick: yes
# needs: root sudo
run sh -c 'sudo -n -u nobody id; sudo -n -u nobody sh -c "exit 3"; echo $?'
