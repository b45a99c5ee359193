# shellcheck shell=bash
printf '#include <regex>\nint main() { return !std::regex_match("a", std::regex("a")); }' >main.cc
run clang++ -O1 -flto=thin -fuse-ld=lld main.cc -o main
cksum main
run ./main
