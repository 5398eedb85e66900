-- A first look: checks and times the three built-in kernels, in a few seconds on any machine.
local rl = require "ropelab"

local on_gpu = rl.default_device() ~= "cpu"
io.stderr:write(("Checking and timing RoPE on %s.\n"):format(rl.default_device()))

local results = rl.sweep {
  name = "quick",
  defaults = { batch = on_gpu and 8 or 1, heads = on_gpu and 32 or 16, head_dim = 128 },
  vary = { seq = on_gpu and { 256, 1024, 4096 } or { 256, 512, 1024 } },
  grid = { dtype = { "f32", "bf16" } },
  case = rl.rope_case { impls = { "unfused", "naive", "fused" } },
  budget_us = 50000,
}
results:print()
