-- Sixteen short rows, to try `ropelab compare` on. An argument such as 2 makes the fused kernel
-- take that many times as long.
local rl = require "ropelab"

local slowdown = tonumber(arg[1]) or 1

rl.sweep {
  name = "gate_trial",
  defaults = { batch = 1, heads = 8, head_dim = 64 },
  grid = { seq = { 4, 16, 48, 256 }, dtype = { "f32", "bf16" } },
  budget_us = 20000,
  case = function(p)
    local rope = rl.rope { head_dim = p.head_dim }
    local x = rl.randn({ p.batch, p.seq, p.heads, p.head_dim }, { dtype = p.dtype })
    local y = x:clone()
    local function stretched(impl, factor)
      return function()
        local start = rl.clock_us()
        rope:forward(x, { out = y, impl = impl })
        local finish = start + factor * (rl.clock_us() - start)
        repeat
        until rl.clock_us() >= finish
      end
    end
    return {
      impls = { fused = stretched("fused", slowdown), naive = stretched("naive", 1) },
      check = function()
        return rope:check(x, y)
      end,
    }
  end,
}
