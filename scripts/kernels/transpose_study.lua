-- A transpose through a tensor map (TMA), from transpose.cu. `require` gives the operator alone.
local rl = require "ropelab"
local templates = require "templates"

local transpose = rl.operator {
  name = "transpose",
  params = { rows = 4096, columns = 4096, dtype = { "f32", "f16", "bf16" } },
  inputs = function(p)
    return { x = { p.rows, p.columns } }
  end,
  outputs = function(p)
    return { y = { p.columns, p.rows } }
  end,
  reference = function(t)
    return { y = t.x:transpose(1, 2) }
  end,
}

local compile = templates.open "transpose.cu"

transpose:register("naive", {
  supports = templates.on_gpu,
  prepare = function(p)
    return compile("transpose_naive", p.dtype)
  end,
  run = function(t, p, kernel)
    local launch = { grid = math.ceil(p.rows * p.columns / 256), block = 256 }
    kernel:launch(launch, t.x, t.y, p.rows, p.columns)
  end,
})

-- The elements in a row of a tile, which has 128 bytes.
local WIDTHS = { f32 = 32, f16 = 64, bf16 = 64 }

transpose:register("tma", {
  supports = function(p)
    for _, gpu in ipairs(rl.devices()) do
      if gpu.device == p.device and (gpu.arch or 0) >= 90 then
        local is_aligned = p.columns % (WIDTHS[p.dtype] / 8) == 0
        return is_aligned, "a row must be a multiple of 16 bytes"
      end
    end
    return false, "it needs a GPU of sm_90 or later"
  end,
  prepare = function(p)
    return compile("transpose_tma", p.dtype)
  end,
  run = function(t, p, kernel)
    local width = WIDTHS[p.dtype]
    local map = rl.tensor_map(t.x, { box = { 64, width }, swizzle_bytes = 128 })
    local launch = { grid = math.ceil(p.rows / 64) * math.ceil(p.columns / width), block = 256 }
    kernel:launch(launch, map, t.y, p.rows, p.columns)
  end,
})

if ... == "transpose_study" then
  return transpose
end

rl.sweep({
  name = "transpose",
  defaults = { rows = 4096, dtype = "f32" },
  vary = { columns = { 1000, 4096, 16384 } },
  case = transpose:case(),
}):print()
