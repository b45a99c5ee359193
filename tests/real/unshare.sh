# shellcheck shell=bash
# needs: root
run unshare --user --map-root-user id
run unshare --net --uts sh -c 'hostname other; hostname; grep -c : /proc/net/dev'
run unshare --pid --fork --mount-proc sh -c 'echo $$'
run nsenter --target $$ --mount --net --uts id
mkdir mounted
run unshare --mount sh -c 'mount -t tmpfs none mounted; cp /usr/bin/sha256sum mounted
    head -c 50M /dev/zero | mounted/sha256sum; umount mounted'
