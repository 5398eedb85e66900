-- RMSNorm: checks and times the kernels of rmsnorm.cu. `require` gives the operator alone.
local rl = require "ropelab"
local templates = require "templates"

local rmsnorm = rl.operator {
  name = "rmsnorm",
  params = { rows = 4096, width = 4096, eps = 1e-6, dtype = { "bf16", "f16", "f32" } },
  inputs = function(p)
    return { x = { p.rows, p.width }, w = { p.width } }
  end,
  outputs = function(p)
    return { y = { p.rows, p.width } }
  end,
  reference = function(t, p)
    return { y = t.x * ((t.x * t.x):mean(-1, { keep = true }) + p.eps):rsqrt() * t.w }
  end,
}

local compile = templates.open "rmsnorm.cu"
local ROWS_PER_BLOCK = { thread = 256, block = 1, wide = 1 }
for _, name in ipairs { "thread", "block", "wide" } do
  rmsnorm:register(name, {
    supports = templates.on_gpu,
    prepare = function(p)
      return compile("rmsnorm_" .. name, p.dtype)
    end,
    run = function(t, p, kernel)
      local launch = { grid = math.ceil(p.rows / ROWS_PER_BLOCK[name]), block = 256 }
      kernel:launch(launch, t.x, t.w, t.y, p.rows, p.width, p.eps)
    end,
  })
end

if ... == "rmsnorm_study" then
  return rmsnorm
end

rl.sweep({
  name = "rmsnorm",
  vary = { width = { 1024, 4096, 16384 } },
  grid = { dtype = { "f32", "bf16" } },
  case = rmsnorm:case(),
  budget_us = 50000,
}):print()
