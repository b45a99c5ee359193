# shellcheck shell=bash
# needs: ssh-keygen
run openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate 2>/dev/null
run openssl verify -CAfile certificate certificate
run sh -c 'ssh-keygen -q -t ed25519 -N "" -C test -f id; ssh-agent -a agent ssh-add id'
