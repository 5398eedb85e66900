-- Short sequences, where a launch costs as much as the work. On a GPU, `unfused` pays for a launch
-- at each of its steps, so its time flattens out well above the others' as `seq` falls.
local rl = require "ropelab"

local results = rl.sweep {
  name = "short sequences",
  defaults = { batch = 2, heads = 32, head_dim = 128 },
  vary = { seq = { 32, 64, 128, 256, 512 } },
  grid = { dtype = { "f32", "bf16" } },
  case = rl.rope_case { impls = { "unfused", "naive", "fused" } },
  budget_us = 100000,
}
results:print()
