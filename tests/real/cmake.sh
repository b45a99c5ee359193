# shellcheck shell=bash
# needs: cmake
echo 'int main() { try { throw 1; } catch (int) { return 0; } }' >main.cc
printf '%s\n' 'cmake_minimum_required(VERSION 3.20)' 'project(p CXX)' 'enable_testing()' \
    'add_executable(main main.cc)' 'add_test(NAME main COMMAND main)' >CMakeLists.txt
run sh -c 'cmake -B out >/dev/null && cmake --build out && ctest --test-dir out -Q'
