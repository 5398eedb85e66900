-- Checks the timers against kernels whose times are known, and prints Markdown tables.
--   ropelab timer_calibration.lua [RACES]
local rl = require "ropelab"

local RACES = tonumber(arg[1] or 100)
assert(RACES and RACES >= 1 and RACES % 1 == 0, "the number of races must be a positive integer")
local SPIN_US, HOST_WORK_US, PLANTED = 100, 1000, 1.03
-- An eighth of the default, so that hundreds of races take half a minute.
local RACE_BUDGET_US = 30000

local on_gpu = rl.default_device() ~= "cpu"
local modes = { "steady", "cold", "warm", on_gpu and "graph" or nil }
table.insert(modes, "host")
table.insert(modes, "wall")

---@param duration_us number
---@param host_work_us? number
---@return function
local function spinner(duration_us, host_work_us)
  return function()
    rl.spin(host_work_us or 0, { device = "cpu" })
    rl.spin(duration_us)
  end
end

print(("A spin of %d us on %s, in microseconds:\n"):format(SPIN_US, rl.default_device()))
print "| Mode | Alone | Error | With 1 ms of host work | Floor |\n|---|---:|---:|---:|---:|"
for _, mode in ipairs(modes) do
  local alone = rl.bench(spinner(SPIN_US), { mode = mode })
  local delayed = rl.bench(spinner(SPIN_US, HOST_WORK_US), { mode = mode })
  local off_by = ("%+.1f%%"):format(100 * (alone.median_us / SPIN_US - 1))
  print(
    ("| `%s` | %.2f | %s | %.2f | %.2f |"):format(
      mode,
      alone.median_us,
      on_gpu and mode == "host" and "" or off_by,
      delayed.median_us,
      alone.floor_us
    )
  )
end

---Races two functions again and again, and prints how often each verdict came.
---@param label string
---@param baseline function
---@param rival function
---@param args any[]
local function count_verdicts(label, baseline, rival, args)
  local counts, ratios = { faster = 0, slower = 0, same = 0, unresolved = 0 }, {}
  local options = { baseline = "baseline", args = args, budget_us = RACE_BUDGET_US }
  for i = 1, RACES do
    local entry = rl.race({ baseline = baseline, rival = rival }, options).rival
    counts[entry.verdict], ratios[i] = counts[entry.verdict] + 1, entry.ratio
  end
  table.sort(ratios)
  print(
    ("| %s | %d | %d | %d | %d | %.4f to %.4f |"):format(
      label,
      counts.faster,
      counts.slower,
      counts.same,
      counts.unresolved,
      ratios[1],
      ratios[RACES]
    )
  )
end

-- A kernel that memory bounds. Its slower rival rotates 3% more tokens of the same tensors.
local tokens = on_gpu and 8000 or 200
local shape = { 1, math.floor(tokens * PLANTED + 0.5), 32, 128 }
local rope, x, y = rl.rope { head_dim = 128 }, rl.randn(shape), rl.zeros(shape)
local views = { { x:narrow(2, 1, tokens), y:narrow(2, 1, tokens) }, { x, y } }

---@param size integer an index into `views`
---@return function
local function rotation(size)
  return function(all)
    rope:forward(all[size][1], { out = all[size][2] })
  end
end

print(("\nVerdicts of %d races each:\n"):format(RACES))
print "| Race | `faster` | `slower` | `same` | `unresolved` | Ratios |"
print "|---|---:|---:|---:|---:|---:|"
count_verdicts("Spin against itself", spinner(SPIN_US), spinner(SPIN_US), {})
count_verdicts("Spin, 3% longer", spinner(SPIN_US), spinner(SPIN_US * PLANTED), {})
count_verdicts("RoPE against itself", rotation(1), rotation(1), { views })
count_verdicts("RoPE, 3% more tokens", rotation(1), rotation(2), { views })
