#!/bin/busybox sh
# shellcheck shell=dash
# The emulated machine's first process. It mounts the directories that the tests share, read-only,
# and then runs one command line for each connection.
/bin/busybox --install -s /bin
mkdir -p /dev /proc /sysroot /tmp
chmod 1777 /tmp
mount -t devtmpfs none /dev
mount -t proc none /proc
depmod
modprobe -a virtio_mmio virtio_net 9pnet_virtio 9p
ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
while read -r tag directory; do
    mkdir -p "$directory"
    mount -t 9p -o ro,cache=loose,msize=512000 "$tag" "$directory"
done </shares
mount --bind /sysroot/lib /lib
ln -s /sysroot/usr /usr
cd /tmp || exit
# shellcheck disable=SC2016
nc -ll -p 2000 -e sh -c 'read -r line; eval "$line" 2>&1' &
until netstat -ltn | grep -q :2000; do sleep 0.1; done
echo ready
wait
