#!/bin/busybox sh
# shellcheck shell=dash
# The emulated machine's first process. It mounts the directories that the tests share, starts the
# agent, and then only reaps orphans.
set -e
/bin/busybox --install -s /bin
mkdir -p /dev /etc /proc /sys /tmp
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
mkdir /dev/shm
chmod 1777 /dev/shm /tmp
ln -s /proc/self/fd /dev/fd
printf '%s::/:/bin/sh\n' root:x:0:0 daemon:x:1:1 nobody:x:65534:65534 >/etc/passwd
echo 2 >/proc/sys/kernel/perf_event_paranoid # Linux's default; Debian's forbids all perf events
depmod
modprobe -a virtio_mmio virtio_net 9pnet_virtio 9p
ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
while read -r tag options directory; do
    mkdir -p "$directory"
    mount -t 9p -o "$options,msize=512000" "$tag" "$directory"
done </shares
mount --bind /sysroot/lib /lib
ln -s /sysroot/usr /usr
# Reading libc's debug file would take each profiler seconds here.
[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug
/agent
