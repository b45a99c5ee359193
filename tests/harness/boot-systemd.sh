#!/bin/sh
# Boots systemd on a throwaway overlay of this machine's files, with nothing enabled but its
# journal. It must be the first process of new mount, pid, network and cgroup namespaces.
# Usage: boot-systemd.sh EMPTY-DIRECTORY
set -eu
[ $$ = 1 ]
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
cd root

# The kernel's settings and devices are the machine's: keep them out of reach.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for directory in dev run; do mount -t tmpfs -o mode=755 tmpfs "$directory"; done
mount -t tmpfs tmpfs tmp
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
mkdir dev/pts dev/shm
mount -t devpts -o newinstance devpts dev/pts
ln -s pts/ptmx dev/ptmx

mkdir old
pivot_root . old
umount -l /old
mount --make-rshared / # as at a real boot; credentials reach a service this way
rm -rf /etc/systemd/system/* /lib/systemd/system/*.wants /lib/systemd/system-generators \
    /usr/sbin/policy-rc.d /etc/fstab
printf '[Unit]\nWants=basic.target systemd-journald.service\n' >/etc/systemd/system/test.target
exec env -i container=test setpriv --bounding-set -sys_module,-sys_time,-sys_rawio,-sys_boot \
    /lib/systemd/systemd --unit=test.target
