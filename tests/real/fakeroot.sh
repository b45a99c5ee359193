# shellcheck shell=bash
# needs: fakeroot
run fakeroot sh -c 'touch file; chown 12:34 file; mknod device c 1 3; stat -c "%u %g %F" file device'
