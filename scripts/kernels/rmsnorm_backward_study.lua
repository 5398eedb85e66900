-- RMSNorm's gradients, from the kernels of rmsnorm_backward.cu. `require` gives the operator alone.
local rl = require "ropelab"
local templates = require "templates"

local backward = rl.operator {
  name = "rmsnorm_backward",
  params = { rows = 4096, width = 4096, eps = 1e-6, dtype = { "bf16", "f16", "f32" } },
  inputs = function(p)
    return { x = { p.rows, p.width }, w = { p.width }, dy = { p.rows, p.width } }
  end,
  outputs = function(p)
    return { dx = { p.rows, p.width }, dw = { p.width } }
  end,
  reference = function(t, p)
    local r, g = ((t.x * t.x):mean(-1, { keep = true }) + p.eps):rsqrt(), t.dy * t.w
    local along_x = r * r * (g * t.x):mean(-1, { keep = true })
    return { dx = r * (g - t.x * along_x), dw = (t.dy * t.x * r):sum(1) }
  end,
}

local compile = templates.open "rmsnorm_backward.cu"
for _, name in ipairs { "split", "fused" } do
  backward:register(name, {
    supports = templates.on_gpu,
    prepare = function(p)
      local blocks = name == "split" and p.rows or math.min(p.rows, 512)
      local scratch = rl.empty({ blocks, name == "split" and 1 or p.width }, { device = p.device })
      local rows, columns = compile(name .. "_rows", p.dtype), compile(name .. "_columns", p.dtype)
      return { blocks = blocks, scratch = scratch, rows = rows, columns = columns }
    end,
    run = function(t, p, state)
      local along = { grid = state.blocks, block = 256 }
      local down = { grid = math.ceil(p.width / 64), block = 64 }
      state.rows:launch(along, t.x, t.w, t.dy, t.dx, state.scratch, p.rows, p.width, p.eps)
      if name == "split" then
        state.columns:launch(down, t.x, t.dy, state.scratch, t.dw, p.rows, p.width)
      else
        state.columns:launch(down, state.scratch, t.dw, state.blocks, p.width)
      end
    end,
  })
end

if ... == "rmsnorm_backward_study" then
  return backward
end

rl.sweep({
  name = "rmsnorm backward",
  vary = { rows = { 1024, 16384 } },
  grid = { dtype = { "f32", "bf16" } },
  case = backward:case(),
  budget_us = 50000,
}):print()
