# shellcheck shell=bash
# quick: yes
# needs: root
mkdir jail
for file in /bin/ls $(ldd /bin/ls | grep -o '/\S*'); do cp --parents "$file" jail; done
run chroot jail /bin/ls /
run chroot --userspec=65534:65534 jail /bin/ls /bin
run chroot --userspec=nobody / id
