-- Small operators, and implementations of them in tensor operations.
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"

local helpers = {}

function helpers.rmsnorm(changes)
  return rl.operator(merge({
    name = "rmsnorm",
    params = { rows = 4, width = 96, eps = 1e-6, dtype = { "bf16", "f16", "f32" } },
    inputs = function(p)
      return { x = { p.rows, p.width }, w = { p.width } }
    end,
    outputs = function(p)
      return { y = { p.rows, p.width } }
    end,
    reference = function(t, p)
      return { y = t.x * ((t.x * t.x):mean(-1, { keep = true }) + p.eps):rsqrt() * t.w }
    end,
  }, changes or {}))
end

-- `changes` may have another `eps`, or a function of the width as `divisor`.
function helpers.normalise(t, p, changes)
  changes = changes or {}
  local x = t.x:to { dtype = "f32" }
  local divisor = changes.divisor and changes.divisor(p.width) or p.width
  local mean = (x * x):sum(-1, { keep = true }):to { dtype = "f32" } / divisor
  t.y:copy(x * (mean + (changes.eps or p.eps)):rsqrt() * t.w)
end

function helpers.right(t, p)
  helpers.normalise(t, p)
end

return helpers
