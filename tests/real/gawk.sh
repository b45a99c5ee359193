# shellcheck shell=bash
# needs: gawk
run gawk -l filefuncs -l fork 'BEGIN {
    for (i = 0; i < 2000000; i++) sum += i % 7; print sum
    print "b\na" |& "sort"; close("sort", "to"); while (("sort" |& getline line) > 0) print line
    print system("exit 3"); fflush(); if (fork() == 0) exit; print (wait() > 0)
}'
