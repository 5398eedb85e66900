-- A matrix product in TFLOP/s, from cuBLAS and the kernels of matmul.cu. `require` gives the
-- operator alone.
local rl = require "ropelab"
local templates = require "templates"

local matmul = rl.operator {
  name = "matmul",
  params = { m = 1024, n = 1024, k = 1024, dtype = { "f32", "f16", "bf16" } },
  inputs = function(p)
    return { a = { p.m, p.k }, b = { p.k, p.n } }
  end,
  outputs = function(p)
    return { c = { p.m, p.n } }
  end,
  reference = function(t)
    return { c = t.a:matmul(t.b) }
  end,
  flops = function(p)
    return 2 * p.m * p.n * p.k
  end,
}

-- The first implementation is a sweep's baseline.
local cublas
matmul:register("cublas", {
  supports = templates.on_gpu,
  prepare = function(p)
    local file = templates.folder .. "/matmul_cublas.cu"
    cublas = cublas or rl.library { file = file, libraries = { "cublas" } }
    return cublas:get(("matmul_cublas<%s>"):format(templates.C_TYPES[p.dtype]))
  end,
  run = function(t, p, multiply)
    multiply(t.a, t.b, t.c, p.m, p.n, p.k)
  end,
})

for _, rung in ipairs {
  { name = "naive", kernel = "matmul_naive", tile = 16 },
  { name = "split", kernel = "matmul_split", tile = 16 },
  { name = "tile 32", kernel = "matmul_tiled", tile = 32 },
  { name = "tile 64", kernel = "matmul_tiled", tile = 64 },
  { name = "tile 128", kernel = "matmul_tiled", tile = 128 },
} do
  local compile = templates.open("matmul.cu", { defines = { SIDE = rung.tile / 16 } })
  matmul:register(rung.name, {
    supports = templates.on_gpu,
    prepare = function(p)
      return compile(rung.kernel, p.dtype)
    end,
    run = function(t, p, kernel)
      local tall = rung.name == "split" and math.min(p.m, 65535) or math.ceil(p.m / rung.tile)
      local launch = { grid = { math.ceil(p.n / rung.tile), tall }, block = { 16, 16 } }
      kernel:launch(launch, t.a, t.b, t.c, p.m, p.n, p.k)
    end,
  })
end

if ... == "matmul_study" then
  return matmul
end

local case = matmul:case()
rl.sweep({
  name = "matrix product",
  defaults = { dtype = "f32" },
  vary = { n = { 250, 1024, 4096 } },
  case = function(p)
    return case { m = p.n, n = p.n, k = p.n, dtype = p.dtype }
  end,
  budget_us = 100000,
}):print()
