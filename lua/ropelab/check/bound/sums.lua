-- The rules of sums and matrix products, for any order of summation.
local create = require "ropelab.tensor.create"
local rounding = require "ropelab.check.bound.rounding"
local scratch = require "ropelab.check.bound.scratch"

local add, hold, last, op = scratch.add, scratch.hold, scratch.last, scratch.op
local size, times = scratch.size, scratch.times
local U = rounding.U

---@type table<string, ropelab.Rule>
local sums = {}

local KEEP = { keep = true }
-- Roundings beside the additions: scaling each term, Welford's updates, rescaling a running sum.
local SPARE = 8
-- Up to this many terms, the worst case is as sharp as the statistical bound.
local FEW = 16

---The terms of each sum along the last dimension.
---@param tensor ropelab.Tensor
---@param dims integer[]
---@return ropelab.Tensor
local function as_rows(tensor, dims)
  local order, shape, n, folded = {}, {}, 1, {}
  for _, dim in ipairs(dims) do
    folded[dim < 0 and dim + #tensor.shape + 1 or dim] = true
  end
  for dim, length in ipairs(tensor.shape) do
    if not folded[dim] then
      order[#order + 1], shape[#shape + 1] = dim, length
    end
  end
  for dim, length in ipairs(tensor.shape) do
    if folded[dim] then
      order[#order + 1], n = dim, n * length
    end
  end
  shape[#shape + 1] = n
  return hold(op("reshape", op("permute", tensor, order), shape))
end

---For each of n places, another one drawn at random. Neighbours would miss a periodic pattern.
---@param n integer
---@param device string
---@return ropelab.Tensor
local function partners(n, device)
  local drawn = hold(scratch.call(create.randint, { n }, 0, n - 1, { device = device, seed = n }))
  local past = op("ge", drawn, scratch.call(create.arange, n, { device = device }))
  return op("where", past, add(drawn, 1), drawn)
end

---How many roundings of the largest partial sum a whole sum may be off by. Independent roundings
---add as sqrt(n). Terms that are equal to within the accumulator's last place round alike, and add
---as sqrt(n * alike), where `alike` is how many others a term resembles.
---@param terms ropelab.Tensor
---@param sizes ropelab.Tensor
---@param unit ropelab.Tensor one such rounding
---@return ropelab.Tensor # in the terms' units
local function long_sum(terms, sizes, unit)
  local n = terms.shape[#terms.shape]
  -- No addition loses more than its smaller operand, so zeros and negligible terms cost nothing.
  local worst = op("sum", op("minimum", last(sizes), unit), -1, KEEP)
  local distances = scratch.gap(op("index_select", terms, -1, partners(n, terms.device)), terms)
  local alike = op("sum", op("le", distances, op("__mul", unit, 1 / 4)), -1, KEEP)
  local likely = times(op("sqrt", add(alike, 1)), op("__mul", unit, 4 * math.sqrt(n)))
  local found = op("minimum", likely, add(worst, op("__mul", unit, 4 * math.sqrt(n))))
  return add(op("minimum", found, op("__mul", unit, n)), op("__mul", unit, SPARE))
end

function sums.sum(step, x, dims)
  if x.value:numel() == 0 then
    return nil
  end
  local carried = x.error and hold(op("sum", as_rows(x.error, dims), -1, KEEP))
  if step.exact then
    return carried and op("reshape", carried, step.value.shape)
  end
  local terms = as_rows(x.value, dims)
  local n = terms.shape[#terms.shape]
  local sizes = hold(add(size(terms), x.error and as_rows(x.error, dims)))
  local total = op("sum", sizes, -1, KEEP)
  -- No partial sum passes that of the positive terms, or that of the negative ones.
  local twice_largest = add(add(total, size(op("reshape", step.value, total.shape))), carried)
  local unit = hold(op("__mul", twice_largest, U / 2 * (1 + math.min(n * U, 1))))
  local lost = n <= FEW and op("__mul", unit, n + SPARE) or long_sum(terms, sizes, unit)
  return op("reshape", add(add(lost, carried), n * rounding.FLUSHED), step.value.shape)
end

function sums.mean(step, x, dims)
  if x.value:numel() == 0 then
    return nil
  end
  local n = x.value:numel() / step.value:numel()
  local total = { value = hold(op("__mul", step.value, n)), exact = step.exact, most = step.most }
  return rounding.lose(step.value, times(sums.sum(total, x, dims), 1 / n), 4 * U)
end

---The rule of `sum` for every prefix at once. Which terms are alike or negligible is judged by the
---last place of the whole sum, which is no finer than that of a prefix.
function sums.cumsum(step, x, dim)
  local carried = x.error and hold(op("cumsum", op("transpose", x.error, dim, -1), -1))
  if step.exact then
    return carried and op("transpose", carried, dim, -1)
  end
  local terms = hold(op("transpose", x.value, dim, -1))
  local n, options = terms.shape[#terms.shape], { dtype = "f64", device = terms.device }
  local places = hold(scratch.call(create.arange, n, options))
  local counts = hold(add(places, 1))
  local sizes = hold(add(size(terms), x.error and op("transpose", x.error, dim, -1)))
  local values = size(op("transpose", step.value, dim, -1))
  local twice_largest = add(add(op("cumsum", sizes, -1), values), carried)
  local unit = hold(op("__mul", twice_largest, U / 2 * (1 + math.min(n * U, 1))))
  local coarsest = hold(op("max", unit, -1, KEEP))

  -- Each term is compared with an earlier one. The first meets itself, which gives the 1 of 1 + H.
  options.seed = n
  local drawn = op("__mul", scratch.call(create.rand, { n }, options), places)
  local earlier = op("index_select", terms, -1, op("to", drawn, { dtype = "i64" }))
  local is_alike = op("le", scratch.gap(earlier, terms), op("__mul", coarsest, 1 / 4))
  local independent = hold(op("__mul", unit, op("__mul", op("sqrt", counts), 4)))
  local likely = times(op("sqrt", op("cumsum", is_alike, -1)), independent)
  local worst = op("cumsum", op("minimum", last(sizes), coarsest), -1)
  local found = op("minimum", likely, add(worst, last(independent)))
  found = op("where", op("le", counts, FEW), math.huge, found)
  local lost = add(op("minimum", found, op("__mul", unit, counts)), op("__mul", unit, SPARE))
  return op("transpose", add(add(lost, carried), n * rounding.FLUSHED), dim, -1)
end

function sums.matmul(step, a, b)
  if step.exact and not (a.error or b.error) then
    return nil
  end
  local n = a.value.shape[#a.value.shape]
  local right = hold(add(size(b.value), b.error))
  local carried = hold(
    add(a.error and op("matmul", a.error, right), b.error and op("matmul", size(a.value), b.error))
  )
  if step.exact then
    return carried
  end
  local left = hold(add(size(a.value), a.error))
  local total = hold(op("matmul", left, right))
  -- Tensor cores truncate, so each addition may lose a whole last place, and always the same way.
  local lost = op("__mul", total, 2 * n + 2)
  if n > FEW then
    -- Such a drift follows the partial sums, which stray from a straight path by about `spread`.
    local squares = op("matmul", op("__mul", last(left), left), op("__mul", last(right), right))
    local spread = op("sqrt", squares)
    local drift = op("__mul", add(add(size(step.value), carried), spread), n)
    lost = op("minimum", lost, add(drift, op("__mul", total, SPARE + 2 * math.sqrt(n))))
  end
  return add(add(op("__mul", lost, U), carried), n * rounding.FLUSHED)
end

return sums
