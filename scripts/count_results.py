"""Prints how many tests in a JUnit report passed, failed and were skipped, for scripts/test."""

import sys
from xml.etree import ElementTree

cases = ElementTree.parse(sys.argv[1]).iter("testcase")
outcomes = [{child.tag for child in case} for case in cases]
failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
skipped = sum(tags == {"skipped"} for tags in outcomes)
print(len(outcomes) - failed - skipped, failed, skipped)
