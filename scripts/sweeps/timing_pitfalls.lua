-- One kernel under every timing mode, with and without a slow host loop, and why the times differ.
local rl = require "ropelab"

local HOST_LOOP_US = 500
local on_gpu = rl.default_device() ~= "cpu"

-- Each mode, with what it reads on a GPU and on a CPU.
local MODES = {
  {
    "steady",
    "The kernel alone, fed from memory. Quote this one.",
    "The call, fed from memory. Quote this one.",
  },
  {
    "cold",
    "Fed from memory too, but each sample carries a pair of events.",
    "One call after a flush, which also evicts the code that it runs.",
  },
  {
    "warm",
    "Carries the events, but finds its data in cache.",
    "Finds its data in cache, so it flatters the kernel.",
  },
  { "graph", "No events, and data in cache: it flatters the kernel most." },
  {
    "host",
    "Only the launch. A host clock with no wait measures this by mistake.",
    "A CPU call returns when it is done, so this is the whole call, in cache.",
  },
  {
    "wall",
    "Launch, kernel and wait, in cache: what a script that waits would feel.",
    "There is nothing to wait for, so this is one whole call, in cache.",
  },
}

-- Small enough to fit in the cache, where the modes disagree most.
local x = rl.randn({ 1, on_gpu and 2048 or 64, 40, 128 }, { dtype = "bf16" })
local rope = rl.rope { head_dim = 128 }

---@param tensor ropelab.Tensor
local function rotate(tensor)
  rope:forward(tensor, { inplace = true })
end

---@param tensor ropelab.Tensor
local function dawdle_and_rotate(tensor)
  rl.spin(HOST_LOOP_US, { device = "cpu" })
  rotate(tensor)
end

print(("RoPE in place on %.1f MB, on %s, in microseconds.\n"):format(x:nbytes() / 1e6, x.device))
local LINE = "%-7s %9s %10s %7s  %s"
print(LINE:format("mode", "plain", "slow host", "floor", "warnings"))
local reasons = {}
for _, entry in ipairs(MODES) do
  local mode, reason = entry[1], entry[on_gpu and 2 or 3]
  table.insert(reasons, ("%-7s %s"):format(mode, reason or "Needs a GPU."))
  if reason then
    local options = { args = { x }, bytes = 2 * x:nbytes(), mode = mode, budget_us = 100000 }
    local plain, slow = rl.bench(rotate, options), rl.bench(dawdle_and_rotate, options)
    local names = {}
    for _, warning in ipairs(plain.warnings) do
      table.insert(names, warning:match "^[%w_]+")
    end
    print(
      ("%-7s %9.2f %10.2f %7.2f  %s"):format(
        mode,
        plain.median_us,
        slow.median_us,
        plain.floor_us,
        table.concat(names, " ")
      )
    )
  end
end

print("\n" .. table.concat(reasons, "\n"))
print(("\nThe slow host spends %d us before each call."):format(HOST_LOOP_US))
print(
  on_gpu and "Only host and wall count that: the others replay a graph, or hold the GPU back."
    or "On a CPU the host is the device, so every mode counts that."
)
