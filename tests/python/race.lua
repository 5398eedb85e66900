-- Checks, explains and tunes a Triton function, races it against `fused`, and catches its twin's
-- stride fault. On a CPU, Triton's interpreter runs it.
local rl = require "ropelab"

local on_gpu = rl.default_device() ~= "cpu"

for _, name in ipairs { "right", "faulty" } do
  rl.register_rope(name, {
    supports = function(p)
      local rope = p.rope
      local usual = rope.layout == "bshd" and rope.pairing == "half" and rope.base == 10000
      local from_zero = not (p.positions or p.offset or p.cp or p.inplace)
      local is_quick = p.batch * p.seq <= (on_gpu and 65535 or 12) and p.heads <= 64
      return usual
        and from_zero
        and is_quick
        and p.dtype == "f32"
        and rope.rotary_dim == rope.head_dim
    end,
    prepare = function(p)
      return { p.rope:tables(p.seq, { device = p.device }) }
    end,
    forward = rl.python("strided_triton:" .. name),
  })
end

local rope, x = rl.rope { head_dim = 64 }, rl.randn { 1, 8, 4, 64 }
local y = rope:forward(x, { impl = "right" })
assert(rope:check(x, y).ok)
assert(rope:with({ base = 500 }):explain(x, y).cause == "base")

local passed, failed = rl.conform("right", { cases = 10 }), rl.conform("faulty", { cases = 10 })
assert(passed.ok and passed.passed > 10, tostring(passed))
assert(not failed.ok and failed.passed > 0 and failed.case.x[1], tostring(failed))

local defaults = { seq = on_gpu and 2048 or 4, heads = 8, head_dim = 64 }
local case = rl.rope_case { impls = { "right" } }
local tuned = rl.tune {
  defaults = defaults,
  space = { heads = { 2, 8 } },
  case = case,
  budget_us = 2000,
}
print(tuned)
local results = rl.sweep {
  defaults = defaults,
  case = rl.rope_case { impls = { "fused", "right" } },
  budget_us = 2000,
}
results:print()
assert(results.rows[2].status == "ok" and results.rows[2].ratio_to == "fused")
