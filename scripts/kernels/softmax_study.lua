-- Softmax: checks and times the kernels of softmax.cu. `require` gives the operator alone.
local rl = require "ropelab"
local templates = require "templates"

local softmax = rl.operator {
  name = "softmax",
  params = { rows = 4096, width = 4096, dtype = { "bf16", "f16", "f32" } },
  inputs = function(p)
    return { x = { p.rows, p.width } }
  end,
  outputs = function(p)
    return { y = { p.rows, p.width } }
  end,
  reference = function(t)
    local e = (t.x - t.x:max(-1, { keep = true })):exp()
    return { y = e / e:sum(-1, { keep = true }) }
  end,
}

local compile = templates.open "softmax.cu"
local ROWS_PER_BLOCK = { thread = 256, warp = 8, block = 1, online = 1 }
for _, name in ipairs { "thread", "warp", "block", "online" } do
  softmax:register(name, {
    supports = templates.on_gpu,
    prepare = function(p)
      return compile("softmax_" .. name, p.dtype)
    end,
    run = function(t, p, kernel)
      local launch = { grid = math.ceil(p.rows / ROWS_PER_BLOCK[name]), block = 256 }
      kernel:launch(launch, t.x, t.y, p.rows, p.width)
    end,
  })
end

if ... == "softmax_study" then
  return softmax
end

rl.sweep({
  name = "softmax",
  vary = { width = { 128, 1024, 8192, 32768 } },
  grid = { dtype = { "f32", "bf16" } },
  case = softmax:case(),
  budget_us = 50000,
}):print()
