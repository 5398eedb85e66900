-- A matrix product in TFLOP/s, with three sizes of tile.
local check_product = require "product_check"
local rl = require "ropelab"

local file = (arg[0]:match "^.*/" or "") .. "matmul.cu"

rl.sweep({
  name = "matrix product",
  vary = { n = { 250, 1024, 4096 } },
  case = function(p)
    local impls = {}
    for i, side in ipairs { 2, 4, 8 } do
      local kernel = rl.kernel { file = file, name = "matmul", defines = { SIDE = side } }
      local tiles = math.ceil(p.n / (16 * side))
      impls[i] = {
        "tile " .. 16 * side,
        function(a, b, c)
          kernel:launch({ grid = { tiles, tiles }, block = { 16, 16 } }, a, b, c, p.n, p.n, p.n)
        end,
      }
    end
    return {
      args = { rl.randn { p.n, p.n }, rl.randn { p.n, p.n }, rl.empty { p.n, p.n } },
      outputs = { 3 },
      impls = impls,
      check = function(before, after)
        return check_product(before[1], before[2], after[3])
      end,
      flops = 2 * p.n ^ 3,
    }
  end,
  budget_us = 100000,
}):print()
