# shellcheck shell=bash
# needs: test.test_os
run /usr/bin/python3 -m test --junit-xml report.xml test_ctypes test_faulthandler test_fcntl \
    test_fork1 test_mmap test_posix test_pty test_resource test_wait4 --ignore '*test_warn*' &>log
/usr/bin/python3 <<'END'
from xml.etree import ElementTree
for case in ElementTree.parse("report.xml").iter("testcase"):
    print(case.get("name"), *sorted({part.tag for part in case} & {"error", "failure", "skipped"}))
END
