-- Which launch geometry wins? Puts the ladder through the conformance suite, compares its rungs on
-- the reference study's shapes, and tunes them. For Triton's kernels too, export them first:
--
--   python3 scripts/kernels/triton_rope.py exported
--   ropelab scripts/kernels/geometry_study.lua exported
local ladder = require "ladder"
local rl = require "ropelab"

assert(rl.default_device() ~= "cpu", "this study needs a GPU")

local names = { unpack(ladder.NAMES) }
for _, name in ipairs(arg[1] and require "triton_rope"(arg[1]) or {}) do
  names[#names + 1] = name
end
for _, name in ipairs(names) do
  local verdict = rl.conform(name)
  io.stderr:write(tostring(verdict), "\n")
  assert(verdict.ok, name .. " does not conform")
end

local defaults = { seq = 4096, batch = 16, heads = 32, head_dim = 128, rotary = 1, layout = "sbhd" }
defaults.dtype, defaults.direction = "f32", "forward"

rl.sweep({
  name = "geometries",
  defaults = defaults,
  vary = {
    { "head_dim", { 128, 256, 512 } },
    { "rotary", { 0.5, 1 } },
    { "heads", { 8, 32, 64 } },
    { "dtype", { "f32", "bf16" } },
    { "direction", { "forward", "backward" } },
  },
  case = rl.rope_case { impls = { "fused", unpack(names) } },
  budget_us = 20000,
}):print()

local SPACES = {
  rope_1d = { threads = { 32, 64, 128, 256 } },
  rope_2d = { threads = { 32, 64 }, heads = { 2, 8, 32 } },
  rope_vector = { threads = { 16, 32 }, heads = { 4, 16, 32 } },
  triton_1d = { warps = { 1, 2 } },
  triton_2d = { heads = { 4, 16 }, warps = { 1, 2, 4, 8 } },
}
for _, name in ipairs(names) do
  rl.tune({
    name = name,
    space = SPACES[name],
    allow = function(candidate)
      if name == "triton_2d" then
        return (candidate.heads == 4) == (candidate.warps <= 2) -- those that were exported
      end
      return (candidate.threads or 1) * (candidate.heads or 1) <= 1024
    end,
    defaults = defaults,
    grid = { head_dim = { 128, 512 } },
    case = rl.rope_case { impls = { name } },
    budget_us = 20000,
  }):print()
end
