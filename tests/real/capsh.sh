# shellcheck shell=bash
# quick: yes
# needs: root
run capsh --user=nobody -- -c id
run capsh --keep=1 --uid=65534 --caps=cap_net_raw+eip --addamb=cap_net_raw -- \
    -c 'grep ^Cap /proc/self/status'
run capsh --drop=cap_chown -- -c 'touch file; chown nobody file'
