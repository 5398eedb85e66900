-- A grouped matrix product, as in a mixture of experts: the same work under two routings.
local matmul = require "matmul_study"
local rl = require "ropelab"

local kernel =
  rl.kernel { file = (arg[0]:match "^.*/" or "") .. "matmul.cu", name = "grouped_matmul" }
local TILE = 64

---Each expert's first row, then the end. Under skew, expert i's share is in proportion to 1 / i^2.
---@param p table
---@return integer[] first_row
---@return integer busiest
local function route(p)
  local running, first_row, busiest = { 0 }, { 0 }, 0
  for i = 1, p.experts do
    running[i + 1] = running[i] + (p.routing == "skewed" and i ^ -2 or 1)
  end
  for i = 1, p.experts do
    first_row[i + 1] = math.floor(p.tokens * running[i + 1] / running[#running] + 0.5)
    busiest = math.max(busiest, first_row[i + 1] - first_row[i])
  end
  return first_row, busiest
end

rl.sweep({
  name = "grouped product",
  defaults = { tokens = 8192, width = 512 },
  vary = { experts = { 8, 64, 256 } },
  grid = { routing = { "uniform", "skewed" } },
  case = function(p)
    local first_row, busiest = route(p)
    local grid = { math.ceil(p.width / TILE), math.ceil(busiest / TILE), p.experts }
    return {
      args = {
        rl.randn { p.tokens, p.width },
        rl.randn { p.experts, p.width, p.width },
        rl.empty { p.tokens, p.width },
        rl.tensor(first_row, { dtype = "i32" }),
      },
      outputs = { 3 },
      impls = {
        grouped = function(a, b, c, rows)
          kernel:launch({ grid = grid, block = { 16, 16 } }, a, b, c, rows, p.width, p.width)
        end,
      },
      check = function(before, after)
        local verdict
        for expert = 1, p.experts do
          local first, count = first_row[expert] + 1, first_row[expert + 1] - first_row[expert]
          if count > 0 and (not verdict or verdict.ok) then
            local a, c = before[1]:narrow(1, first, count), after[3]:narrow(1, first, count)
            local tensors = { a = a, b = before[2]:select(1, expert), c = c }
            verdict = matmul:check(tensors, { m = count, n = p.width, k = p.width })
          end
        end
        return verdict
      end,
      flops = 2 * p.tokens * p.width ^ 2,
    }
  end,
  budget_us = 100000,
}):print()
