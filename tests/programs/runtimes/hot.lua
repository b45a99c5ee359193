-- Computes a known sum, over and over, under LuaJIT's own profiler, until a file named stop exists.
local profile = require("jit.profile")
local ticks = 0
profile.start("i1", function(_, samples) ticks = ticks + samples end)
repeat
  local sum = 0
  for i = 1, 3000000 do sum = sum + i % 7 end
  assert(sum == 8999997, sum)
until io.open("stop")
profile.stop()
print("ticks " .. ticks)
