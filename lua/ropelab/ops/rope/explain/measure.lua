-- What a sample shows: how each pair of each token was turned and stretched.
local attempt = require "ropelab.base.attempt"
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"

---A pair is a complex number. `re` and `im` are the sum over heads of conj(from) * to.
---@class ropelab.Turn
---@field re number
---@field im number negated for backward, so that it follows the forward angle
---@field from number the sum of |from|^2
---@field to number the sum of |to|^2

---@class ropelab.Measurements
---@field positions number[][] by token, then by pair
---@field from_input ropelab.Turn[][] from x to y
---@field from_answer ropelab.Turn[][] from the right answer to y
---@field frequencies number[] the plan's; for tables, the angle from their first row to the second
---@field values integer how many rotated values the sample has
---@field last_changed integer the last channel in which y differs from x

local measure = {}

---@param rope ropelab.Rope
---@param from number[][][] by token, head and channel
---@param to number[][][]
---@param backward? boolean
---@return ropelab.Turn[][]
local function turns(rope, from, to, backward)
  local pairs_count, all = rope.rotary_dim / 2, {}
  local half = rope.pairing == "half"
  for token, heads in ipairs(from) do
    all[token] = {}
    for pair = 1, pairs_count do
      local u = rope.rotary_offset + (half and pair or 2 * pair - 1)
      local v = u + (half and pairs_count or 1)
      local turn = { re = 0, im = 0, from = 0, to = 0 }
      for head, a in ipairs(heads) do
        local b = to[token][head]
        turn.re = turn.re + a[u] * b[u] + a[v] * b[v]
        turn.im = turn.im + (a[u] * b[v] - a[v] * b[u]) * (backward and -1 or 1)
        turn.from = turn.from + a[u] ^ 2 + a[v] ^ 2
        turn.to = turn.to + b[u] ^ 2 + b[v] ^ 2
      end
      all[token][pair] = turn
    end
  end
  return all
end

---@param rope ropelab.Rope
---@param device string
---@return number[]
local function frequencies_of(rope, device)
  local has_own, own = attempt(rope.inv_freq, rope, { device = "cpu" })
  if has_own then
    return own:totable()
  end
  local ones = create.full({ 1, 2, 1, rope.head_dim }, 1, { dtype = "f64", device = device })
  local has_rows, turned = attempt(rope.reference, rope, ones)
  local frequencies = {}
  if has_rows then
    local rows = turned:totable()[1]
    for pair, turn in ipairs(turns(rope, { rows[1] }, { rows[2] })[1]) do
      frequencies[pair] = math.atan2(turn.im, turn.re)
    end
  end
  return frequencies
end

---@param x number[][][]
---@param y number[][][]
---@return integer
local function last_changed(x, y)
  local last = 0
  for token, heads in ipairs(x) do
    for head, row in ipairs(heads) do
      for channel = last + 1, #row do
        last = row[channel] ~= y[token][head][channel] and channel or last
      end
    end
  end
  return last
end

---@param sample ropelab.ExplainCase
---@return ropelab.Measurements
function measure.sample(sample)
  local rope = sample.rope
  local x, y = sample.x:totable()[1], sample.y:totable()[1]
  local answer = rope:reference(sample.x, case.call_options(sample)):totable()[1]
  return {
    positions = case.pair_positions(sample):totable()[1],
    from_input = turns(rope, x, y, sample.backward),
    from_answer = turns(rope, answer, y, sample.backward),
    frequencies = frequencies_of(rope, sample.x.device),
    values = #x * #x[1] * rope.rotary_dim,
    last_changed = last_changed(x, y),
  }
end

return measure
