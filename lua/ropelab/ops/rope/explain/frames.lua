-- Which values a kernel paired, and where it put them. A rotation keeps the size of each pair
-- whatever its angle, so this can be settled before any angle is known.
local case = require "ropelab.ops.rope.explain.case"
local fault = require "ropelab.ops.rope.explain.fault"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"

local frames = {}

-- No rounding spreads the sizes of pairs as much as this, or twice their unit roundoff.
local MOST_SCATTER = 0.01

---@param rope ropelab.Rope
---@return string[]
local function other_pairings(rope)
  local found = {}
  for _, pairing in ipairs { "half", "interleaved", rope.sections and "section_half" } do
    found[#found + 1] = pairing ~= rope.pairing and pairing or nil
  end
  return found
end

---@param rope ropelab.Rope
---@param y ropelab.Tensor whose pairs lie in another pairing's order
---@param stored string that pairing
---@return ropelab.Tensor # with each pair where the plan reads it
function frames.restore(rope, y, stored)
  local start, source = rope.rotary_offset, {}
  local u, v = plan.channels(rope)
  local stored_u, stored_v = plan.channels(rope:with { pairing = stored })
  for channel = 1, rope.head_dim do
    source[channel] = channel - 1
  end
  for pair = 1, #u do
    source[start + u[pair] + 1] = start + stored_u[pair]
    source[start + v[pair] + 1] = start + stored_v[pair]
  end
  return case.pick(y, -1, source)
end

---Pairs that are read in one pairing's order, and stored in another's.
---@param rope ropelab.Rope
---@param read string
---@param stored string
---@return ropelab.Fault
local function reordered(rope, read, stored)
  local finding = "The values are right, but pairs were read in %s order and stored in %s order.%s"
  local known = read == "interleaved"
    and " DeepSeek's code does so, as does converting Meta's order."
  return {
    cause = "channel_order",
    cost = read == rope.pairing and 1 or 1.05,
    value = stored,
    measured = { pairing = read, stored = stored },
    finding = finding:format(read, stored, stored == "half" and known or ""),
    advice = "Scores do not change if Q and K are reordered alike. Otherwise, store each pair "
      .. "where it was read.",
    change = function(subject)
      local reading = subject.rope:with { pairing = read }
      return merge(subject, { rope = reading, y = frames.restore(reading, subject.y, stored) })
    end,
  }
end

---@param sample ropelab.ExplainCase
---@return integer first, integer last # of the channels in which y differs from x
local function changed_channels(sample)
  local first, last = nil, 0
  for channel, count in ipairs(sample.y:ne(sample.x):sum({ 1, 2, 3 }):totable()) do
    if count > 0 then
      first, last = first or channel, channel
    end
  end
  return first or math.huge, last
end

---The ways to rotate a slice of another width.
---@param rope ropelab.Rope
---@param width integer
---@return ropelab.Fault[]
local function of_width(rope, width)
  local head, scaling, frequencies = rope.head_dim, rope.scaling or {}, case.spectrum(rope)
  local cost = (head % width == 0 and 1 or 1.1) + width / head / 64
  local found = { fault.of_option("rotary_dim", width, rope, { cost = cost }) }
  if (scaling.rope_type or scaling.type) == "proportional" then
    local options = { rotary_dim = width, scaling = scaling.factor ~= nil }
    options.scaling = options.scaling and { type = "linear", factor = scaling.factor }
    found[1] = fault.of_plan("scaling", options, {
      cost = cost,
      value = "partial",
      finding = (
        "The output is a partial rotation, not a proportional one: its pairs and "
        .. "frequencies are those of %d channels, not of the whole head."
      ):format(width),
    })
  elseif width == head and rope.base and not rope.scaling then
    local proportional = { type = "proportional", partial_rotary_factor = rope.rotary_dim / head }
    found[2] = fault.of_plan("scaling", { rotary_dim = head, scaling = proportional }, {
      cost = 1.02,
      value = "proportional",
      finding = (
        "The output is a proportional rotation, not a partial one: its pairs and "
        .. "frequencies are those of the whole head of %d channels."
      ):format(head),
    })
  end
  if width < rope.rotary_dim and frequencies and rope.axes == 1 then
    local kept = { inv_freq = { unpack(frequencies, 1, width / 2) }, amplitude = rope.amplitude }
    local first =
      fault.of_option("rotary_dim", width, rope, { unsaid = merge(case.NO_FREQUENCIES, kept) })
    found[#found + 1] = merge(first, {
      cost = cost + 0.2,
      finding = first.finding .. " Its frequencies are the first of the wider plan's.",
      changes = {},
      code = ("rotary_dim = %d, inv_freq = rope:inv_freq():narrow(1, 1, %d)"):format(
        width,
        width / 2
      ),
    })
  end
  return found
end

---The slices that cover every channel that changed. A slow pair may turn too little to change a
---value, so a slice may reach past the last change.
---@param sample ropelab.ExplainCase
---@return ropelab.Guess[]
local function slices(sample)
  local rope, found = sample.rope, {}
  local first, last = changed_channels(sample)
  local start, own = rope.rotary_offset, rope.rotary_dim
  if first > start then
    found[1] = last <= start + own and {} or nil
    local least = math.max(2, 2 * math.ceil((last - start) / 2))
    for width = least, rope.head_dim - start, 2 do
      for _, other in ipairs(width ~= own and of_width(rope, width) or {}) do
        found[#found + 1] = { other }
      end
    end
  end
  if first - 1 ~= start and first - 1 + own <= rope.head_dim and last < first + own then
    local finding = "Channels %d to %d were rotated, not %d to %d."
    found[#found + 1] = {
      fault.of_plan("channel_order", { rotary_offset = first - 1 }, {
        finding = finding:format(first, first - 1 + own, start + 1, start + own),
      }),
    }
  end
  return found
end

---@param guess ropelab.Guess
---@param sample ropelab.ExplainCase
---@return number?
local function scatter_of(guess, sample)
  local framed = assert(fault.apply(guess, case.first_heads(sample, 1)))
  local keeps_sizes = not (plan.tables(framed.rope) or framed.rope.xpos)
  return measure.turns(framed, keeps_sizes and framed.x or case.answer(framed)).scatter
end

---The guesses under which every pair keeps its size, but for one gain; the cheapest first.
---@param sample ropelab.ExplainCase
---@return ropelab.Guess[]
function frames.find(sample)
  local rope, found = sample.rope, {}
  local most = math.max(MOST_SCATTER, 2 * measure.roundoff(sample))
  ---@param guess ropelab.Guess
  local function consider(guess)
    local is_moot = rope.xpos and #guess == 0 -- its gains follow the positions, which may be wrong
    if is_moot or (case.if_possible(scatter_of, guess, sample) or math.huge) <= most then
      found[#found + 1] = guess
    end
  end
  for _, slice in ipairs(slices(sample)) do
    consider(slice)
    local is_usual = fault.cost(slice) < 1.1
    for _, pairing in ipairs(is_usual and other_pairings(rope) or {}) do
      consider(fault.plus(slice, fault.of_option("pairing", pairing, rope)))
      consider(fault.plus(slice, reordered(rope, rope.pairing, pairing)))
      consider(fault.plus(slice, reordered(rope, pairing, rope.pairing)))
    end
  end
  return fault.cheapest_first(found)
end

---Full-width tables that were laid out for another pairing. They give the two channels of a pair
---different angles, which is no rotation, so sizes cannot find them.
---@param rope ropelab.Rope
---@return ropelab.Fault[]
local function table_orders(rope)
  local found, given = {}, plan.tables(rope)
  ---@param pairing string the tables' order
  ---@param pair_of integer[]
  ---@param column_of integer[]
  ---@param finding string
  local function add(pairing, pair_of, column_of, finding)
    found[#found + 1] = {
      cause = "table_order",
      fitted = true, -- its table has f32 angles, which alone may bring it closer
      value = pairing,
      finding = finding,
      advice = "Lay the tables out for the kernel's pairing, so that both channels of a pair read "
        .. "the same angle.",
      change = function(subject)
        if not given then
          return case.with_angles(subject, pair_of, function(positions, frequencies)
            return positions * frequencies
          end)
        end
        local changes, whole = merge(case.NO_SOURCE), given.cos_sin
        local half = rope.rotary_dim / 2
        local tables = whole
          and { cos = whole:narrow(2, 1, half), sin = whole:narrow(2, half + 1, half) }
        for name, values in pairs(tables or given) do
          local is_wide = values.shape[#values.shape] == rope.rotary_dim
          changes[name] = case.pick(values, -1, is_wide and column_of or pair_of)
        end
        return merge(subject, { rope = subject.rope:with(changes) })
      end,
    }
  end
  local own_u, own_v = plan.channels(rope)
  for _, pairing in ipairs((given or case.spectrum(rope)) and other_pairings(rope) or {}) do
    local other = case.if_possible(rope.with, rope, { pairing = pairing })
    local u, v = plan.channels(other or rope)
    local pair_of, mislaid, relaid = {}, {}, {}
    for pair = 1, #u do
      pair_of[u[pair] + 1], pair_of[v[pair] + 1] = pair - 1, pair - 1
      mislaid[u[pair] + 1], mislaid[v[pair] + 1] = own_u[pair], own_v[pair]
      relaid[own_u[pair] + 1], relaid[own_v[pair] + 1] = u[pair], v[pair]
    end
    local finding = "The kernel has %s pairing, but its cos and sin tables are in %s order."
    add(pairing, pair_of, mislaid, finding:format(rope.pairing, pairing))
    if given then
      finding = "The plan's tables are in %s order, and the kernel reordered them for %s pairing."
      add(pairing, pair_of, relaid, finding:format(pairing, rope.pairing))
    end
  end
  return found
end

---Each of the above, and another pairing that keeps tables in the plan's order.
---@param rope ropelab.Rope
---@return ropelab.Guess[]
function frames.mislaid_tables(rope)
  local found = {}
  for i, one in ipairs(table_orders(rope)) do
    found[i] = { one }
  end
  for _, pairing in ipairs(case.spectrum(rope) and other_pairings(rope) or {}) do
    local other = case.if_possible(rope.with, rope, { pairing = pairing })
    for _, one in ipairs(other and table_orders(other) or {}) do
      local paired = fault.of_option("pairing", pairing, rope, { changes = {} })
      paired.advice = nil -- no plan would match it
      found[#found + 1] = one.value == rope.pairing and { paired, one } or nil
    end
  end
  return found
end

return frames
