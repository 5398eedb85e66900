-- What a sample shows: by how much each pair of each token was turned and stretched.
local case = require "ropelab.ops.rope.explain.case"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local plan = require "ropelab.ops.rope.plan"
local read_double = require("ropelab.base.native").read_double

local TRAITS = require("ropelab.base.dtype").TRAITS

---Lists by token and then pair, at `(token - 1) * pairs + pair`.
---@class ropelab.Turns
---@field tokens integer
---@field pairs integer
---@field angle number[] negated for backward, so that it follows the forward angle
---@field error number[] the most that rounding moves the angle; infinite where there is no angle
---@field discord number the share of the angles on which the heads disagree
---@field gain number the mean ratio of the sizes
---@field gain_error number its standard error, as a share of it
---@field scatter number the spread of that ratio. A rotation keeps it near 0, whatever its angles.

local measure = {}

-- Three roundings: of a table, of a product and of a sum.
local ROUNDINGS = 3
-- Rounding spreads the ratio of sizes by at least this share of its unit roundoff.
local SPREAD = 0.3
-- What f32 leaves in a sine or a cosine, however small it is.
local LEAST_ERROR = 2 ^ -22
-- The mean of the heads' turns is at least this long where they agree.
local ACCORD = 0.98

---@param subject ropelab.ExplainCase
---@return number # the coarser unit roundoff of x and y, and no finer than f32's
function measure.roundoff(subject)
  local x, y = TRAITS[subject.x.dtype], TRAITS[subject.y.dtype]
  return math.max(x.roundoff or 0, y.roundoff or 0, 2 ^ -24)
end

---Calls `visit` with each pair of each head of `from` and of y, where both have a size.
---@param subject ropelab.ExplainCase
---@param from ropelab.Tensor
---@param chosen integer[] pairs
---@param visit fun(cell: integer, a: number, b: number, c: number, d: number)
local function each_pair(subject, from, chosen, visit)
  local firsts, seconds = plan.channels(subject.rope)
  local channels, heads, count = {}, from.shape[3], #chosen
  for i, pair in ipairs(chosen) do
    channels[2 * i - 1] = subject.rope.rotary_offset + firsts[pair]
    channels[2 * i] = subject.rope.rotary_offset + seconds[pair]
  end
  local host = { dtype = "f64", device = "cpu" }
  local inputs = case.pick(from, 4, channels):to(host)
  local outputs = case.pick(subject.y, 4, channels):to(host)
  local before = ffi.cast("double *", handle.of(case.WHERE, "x", inputs).data)
  local after = ffi.cast("double *", handle.of(case.WHERE, "y", outputs).data)
  local least = TRAITS[subject.y.dtype].least_normal ^ 2
  for row = 0, inputs:numel() / (2 * count) - 1 do
    local cell = math.floor(row / heads) * count
    for i = 1, count do
      local at = 2 * (row * count + i - 1)
      local a, b = read_double(before, at), read_double(before, at + 1)
      local c, d = read_double(after, at), read_double(after, at + 1)
      local smaller = math.min(a * a + b * b, c * c + d * d)
      if smaller > least and a * a + b * b + c * c + d * d < 1e150 then
        visit(cell + i, a, b, c, d)
      end
    end
  end
  inputs:free()
  outputs:free()
end

---@param rope ropelab.Rope
---@return integer[]
local function all_pairs(rope)
  local all = {}
  for pair = 1, rope.rotary_dim / 2 do
    all[pair] = pair
  end
  return all
end

---Each head counts for as much as rounding lets it show. Inputs with heavy tails then have no more
---say than others, and a pair that lies along a channel shows even a tiny angle.
---@param subject ropelab.ExplainCase in the normal form
---@param from ropelab.Tensor x, or an answer
---@param chosen? integer[] pairs; all by default
---@return ropelab.Turns
function measure.turns(subject, from, chosen)
  chosen = chosen or all_pairs(subject.rope)
  local tokens, roundoff = from.shape[1] * from.shape[2], measure.roundoff(subject)
  local re, im, weights, count, sum, squares, first = {}, {}, {}, 0, 0, 0, nil
  for cell = 1, tokens * #chosen do
    re[cell], im[cell], weights[cell] = 0, 0, 0
  end
  each_pair(subject, from, chosen, function(cell, a, b, c, d)
    local before, after = a * a + b * b, c * c + d * d
    local size = math.sqrt(before * after)
    local cos, sin = (a * c + b * d) / size, (a * d - b * c) / size
    local exposure = math.abs(a * b) / before + math.abs(c * d) / after + math.abs(cos * sin)
    local weight = (exposure + LEAST_ERROR / roundoff) ^ -2
    re[cell], im[cell] = re[cell] + weight * cos, im[cell] + weight * sin
    weights[cell] = weights[cell] + weight
    local stretch = math.log(after / before) / 2
    first = first or stretch -- sums about one of their own terms lose no digits
    count, sum, squares = count + 1, sum + stretch - first, squares + (stretch - first) ^ 2
  end)
  count = math.max(count, 1)
  local scatter = math.sqrt(math.max(squares / count - (sum / count) ^ 2, 0))
  local noise = ROUNDINGS * math.max(roundoff, math.min(scatter / SPREAD, 2 ^ -8))
  local angle, error, sign = {}, {}, subject.backward and -1 or 1
  local discords, heads = 0, from.shape[3]
  for cell, weight in ipairs(weights) do
    discords = discords + (re[cell] ^ 2 + im[cell] ^ 2 < (ACCORD * weight) ^ 2 and 1 or 0)
    angle[cell] = math.atan2(sign * im[cell], re[cell])
    error[cell] = noise * math.sqrt(heads / weight)
  end
  return {
    tokens = tokens,
    pairs = #chosen,
    angle = angle,
    error = error,
    discord = discords / #weights,
    gain = math.exp((first or 0) + sum / count),
    gain_error = math.max(scatter / math.sqrt(count), 2 ^ -25),
    scatter = scatter,
  }
end

---How far y is from an answer: the mean logarithm of each pair's squared relative error, so that
---no one pair or token decides it. Errors well below y's own rounding count alike.
---@param subject ropelab.ExplainCase in the normal form
---@return number
function measure.misfit(subject)
  local answer = case.answer(subject)
  local sizes = (answer * answer):mean(4, { keep = true })
  local floor = (measure.roundoff(subject) / 4) ^ 2
  local shares = (subject.y:to { dtype = "f64" } - answer) ^ 2
    / (answer * answer + sizes / 16 + 1e-300)
  return (shares + floor):log():mean() --[[@as number]]
end

---The pairs of tokens whose angle is far from any quarter turn. Only they show how tables and
---products were rounded.
---@param subject ropelab.ExplainCase in the normal form
---@param ... ropelab.Tensor each is 1 at some elements
---@return integer count
---@return integer[] marked for each tensor, those of its elements that are in such a pair
---@return number scatter see `ropelab.Turns`
function measure.turned(subject, ...)
  local turns, count, marks, marked = measure.turns(subject, subject.x), 0, {}, {}
  for i, tensor in ipairs { ... } do
    marks[i], marked[i] = tensor:sum(3):view({ turns.tokens, -1 }):totable(), 0
  end
  local start, u, v = subject.rope.rotary_offset + 1, plan.channels(subject.rope)
  for cell, angle in ipairs(turns.angle) do
    if math.abs(math.sin(2 * angle)) > 0.2 then
      local token, pair = math.ceil(cell / #u), (cell - 1) % #u + 1
      count = count + 1
      for i, rows in ipairs(marks) do
        marked[i] = marked[i] + rows[token][start + u[pair]] + rows[token][start + v[pair]]
      end
    end
  end
  return count, marked, turns.scatter
end

---A cheap test that no guess fails which holds under some rounding.
---@param subject ropelab.ExplainCase
---@return boolean
function measure.fits_roughly(subject)
  local pair_rtol = 2 ^ -5 + 2 * measure.roundoff(subject)
  return case.judge(subject, { arithmetic = "fast_math", pair_rtol = pair_rtol }).ok
end

return measure
