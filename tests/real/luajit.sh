# shellcheck shell=bash
run luajit - <<'END'
local ffi, profile, ticks = require "ffi", require "jit.profile", 0
profile.start("i1", function() ticks = ticks + 1 end)
local count = coroutine.wrap(function() for i = 1, 1e9 do coroutine.yield(i) end end)
jit.off() -- compiled code does not run the callback
while ticks < 20 do count() end
jit.on()
profile.stop()
ffi.cdef "int abs(int);"
local sum = 0
for i = 1, 3e7 do sum = sum + ffi.C.abs(-i) % 3 end
print(sum, pcall(error, "expected"))
END
