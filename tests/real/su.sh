# shellcheck shell=bash
# needs: root
run runuser -u nobody -- sh -c 'id; exit 3'
run sh -c 'su -s /bin/sh -c id nobody'
run setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs --inh-caps=-all id
