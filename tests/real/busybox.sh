# shellcheck shell=bash
# needs: busybox
run busybox sh -c 'seq 50000 | sort -r | gzip | gunzip | md5sum; timeout 1 sleep 60; echo $?'
