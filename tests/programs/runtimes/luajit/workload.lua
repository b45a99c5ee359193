-- Obeys lines of "NAME MILLISECONDS", as commands.h does: each name is a kind of work.
local ffi = require("ffi")
local util = require("jit.util")
ffi.cdef([[
int getpid(void);
int usleep(unsigned);
double cbrt(double);
void *malloc(size_t);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
]])

local works, kept = {}, {}

function works.loop()
  local sum = 0
  for i = 1, 300000 do sum = sum + i % 7 end -- line: loop
  assert(sum == 899998, sum)
end

-- It has more values than registers, across a call of C.
function works.spills()
  local a, b, c, d, e, f, g, h, j, k, l, m = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
  for i = 1, 20000 do -- line: spills
    local x = ffi.C.cbrt(i)
    a, b, c, d, e, f, g, h, j, k, l, m = b + x, c - x, d, e + 1, f, g - 1, h, j + x, k, l - x, m, a
  end
  kept[1] = a + b + c + d + e + f + g + h + j + k + l + m
end

-- Its trace exits at once, again and again.
local function branchy(i)
  local sum = 0
  for j = 1, 3 do sum = sum + (j * i) % 5 end
  return sum
end

function works.exits()
  for i = 1, 3000 do kept[1] = branchy(i) end
end
jit.off(works.exits)

function works.coroutines()
  for _ = 1, 50 do
    local next_sum = coroutine.wrap(function()
      for _ = 1, 5 do
        local sum = 0
        for i = 1, 500 do sum = sum + math.floor(i / 3) end
        coroutine.yield(sum)
      end
    end)
    for _ = 1, 5 do assert(next_sum() == 41583) end
  end
end

function works.garbage()
  for i = 1, 5000 do
    kept[i % 500 + 2] = { tostring(i) .. "x", i }
    if i % 100 == 0 then assert(not pcall(error, "on purpose")) end
  end
end

local compare = ffi.cast("int (*)(const void *, const void *)", function()
  local sum = 0
  for i = 1, 10000 do sum = sum + i % 7 end
  return sum % 3 - 1
end)

function works.callback()
  ffi.C.qsort(ffi.new("int[8]"), 8, 4, compare)
end
jit.off(works.callback)

-- Two loops take turns at the same addresses, and only the first calls C.
function works.flushes()
  jit.flush()
  for i = 1, 1000000 do kept[1] = ffi.C.cbrt(i) end -- line: with_c
  jit.flush()
  for i = 1, 3000000 do kept[1] = i % 7 end
end

local commands = {}

function commands.doze(milliseconds)
  for i = 1, 300 do ffi.C.usleep(math.floor(i / 300) * 1000 * milliseconds) end -- line: doze
end

function commands.allocate()
  for i = 1, 300 do kept[1] = ffi.C.malloc(math.floor(i / 300) * 2 ^ 25) end -- line: allocate
end

function commands.stress(seconds)
  collectgarbage("setpause", 100)
  local limit = os.time() + seconds
  while os.time() < limit do
    for _, work in pairs(works) do
      for _ = 1, work == works.flushes and 1 or 50 do work() end
    end
  end
end

jit.attach(function(event, _, func, pc)
  if event == "start" then print("trace at " .. util.funcinfo(func, pc).loc) end
end, os.getenv("LIST_TRACES") and "trace" or "none")

local function obey(name, number)
  if commands[name] then return commands[name](number) end
  local limit = os.clock() + number / 1000
  while os.clock() < limit do works[name]() end
end
jit.off(obey)

io.stdout:setvbuf("line")
for line in io.lines() do
  local name, number = line:match("(%S+) ?(%d*)")
  obey(name, tonumber(number))
  print(("done %d 0"):format(ffi.C.getpid()))
end
