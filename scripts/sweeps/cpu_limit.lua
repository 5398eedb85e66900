-- The fused CPU kernel against a copy with the same threads: on the reference shape at seq 1024, in
-- layout bhsd, and with four heads. Read the `copy` column. OMP_NUM_THREADS sets the threads, and
-- ROPELAB_PORTABLE=1 shows the path that processors without AVX2 take.
local rl = require "ropelab"

if rl.default_device() ~= "cpu" then
  error("this study is of the CPU: run it with --device cpu", 0)
end

local results = rl.sweep {
  name = "CPU limit",
  defaults = { seq = 1024, batch = 16, head_dim = 128 },
  points = {
    { layout = "sbhd", heads = 32 },
    { layout = "bhsd", heads = 32 },
    { layout = "sbhd", heads = 4 },
    { layout = "bshd", heads = 4 },
    { layout = "bshd", heads = 4, batch = 1, seq = 16384 }, -- no other sequence shares its angles
  },
  grid = { dtype = { "f32", "f16", "bf16" } },
  case = rl.rope_case { impls = { "fused" } },
  budget_us = 1000000,
}
results:print()
