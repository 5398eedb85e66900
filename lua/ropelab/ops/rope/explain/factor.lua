-- Factors the measured angles into a position for each token and a frequency for each pair, and
-- proposes guesses that name how those and the gain differ from the plan's.
local axes = require "ropelab.ops.rope.explain.axes"
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"
local fault = require "ropelab.ops.rope.explain.fault"
local fit = require "ropelab.ops.rope.explain.fit"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local places = require "ropelab.ops.rope.explain.places"
local plan = require "ropelab.ops.rope.plan"
local show_ratios = require "ropelab.ops.rope.explain.ratios"
local spectra = require "ropelab.ops.rope.explain.spectra"
local uniform = require "ropelab.ops.rope.explain.uniform"

---Judges a guess on the sample, and gives the rank of the level of rounding at which it holds.
---@alias ropelab.Try fun(guess: ropelab.Guess): integer?

local factor = {}

-- The share of sightings that may disagree with a spectrum, where positions are right and not.
local FEW_STRAYS, MANY_STRAYS = 0.02, 0.4
-- A fault that costs this much has so odd a number that two faults may be the better account.
local TWO_FAULTS = 1.7
local TABLE_ROWS, MOST_SPECTRA, MOST_DISCORD = 64, 6, 0.05

---@param sample ropelab.ExplainCase
---@param followed integer[] the axis of each pair
---@param absolute boolean
---@return ropelab.Sighting[]
local function sightings_of(sample, followed, absolute)
  local positions, rows =
    sample.positions:select(2, 1):totable(), sample.numbers:view({ -1 }):totable()
  for token, number in ipairs(rows) do
    rows[token] = math.floor(number / sample.seq)
  end
  return fit.sightings(measure.turns(sample, sample.x), function(token, pair)
    return positions[followed[pair]][token]
  end, rows, absolute)
end

---A plan's frequencies. Those of a table are measured, as an output's are, from its first rows.
---@param sample ropelab.ExplainCase
---@return number[]? frequencies
---@return integer[]? followed the axis of each pair
local function spectrum_of(sample)
  local rope, device = sample.rope, sample.x.device
  local frequencies, followed = case.spectrum(rope)
  local _, given = next(plan.tables(rope) or {})
  if not (given and followed) then
    return frequencies, followed
  end
  local count, zeros =
    math.min(given.shape[1], TABLE_ROWS, math.max(sample.seq, TABLE_ROWS / 4)), {}
  local rows = create.arange(count, { device = device }):view { 1, 1, count }
  local probe = merge(sample, {
    x = create.full({ 1, count, 1, rope.head_dim }, 1, { dtype = sample.x.dtype, device = device }),
    positions = rows:expand { rope.axes, 1, count },
    numbers = rows,
    seq = count,
  })
  probe.y = case.answer(probe)
  for pair = 1, #followed do
    zeros[pair] = 0
  end
  return fit.frequencies(sightings_of(probe, followed, false), zeros), followed
end

---@param try ropelab.Try
---@param before ropelab.Guess
---@return ropelab.Try # which puts `before` in front of each guess
local function after(try, before)
  return function(guess)
    return try(fault.plus(before, unpack(guess)))
  end
end

---@param try ropelab.Try
---@return ropelab.Try # which refuses a number for each pair, since those could undo a direction
local function without_free_frequencies(try)
  return function(guess)
    for _, one in ipairs(guess) do
      if one.cause == "frequencies" then
        return nil
      end
    end
    return try(guess)
  end
end

---@param try ropelab.Try
---@param faults ropelab.Fault[]
---@return integer? # the best rank of any
local function try_each(try, faults)
  local best
  for _, one in ipairs(faults) do
    local rank = try { one }
    best = rank and math.min(rank, best or rank) or best
  end
  return best
end

---Guesses that keep the plan's frequencies.
---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@param followed integer[]
---@return ropelab.Fault[]
local function placings(sample, frequencies, followed)
  local found = places.name(sample, frequencies)
  if sample.rope.axes > 1 then
    found = fault.plus(found, unpack(axes.name(sample.rope)))
    found[#found + 1] = axes.shifted(sample, frequencies, followed)
  end
  return found
end

---Frequencies and positions that are both wrong. The angles between a row's tokens show the
---frequencies roughly, those show the positions, and the positions show the frequencies closely.
---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@param followed integer[]
---@param relative ropelab.Sighting[] between tokens
---@param try ropelab.Try
local function both(sample, frequencies, followed, relative, try)
  local rough = {}
  spectra.name(sample, frequencies, relative, MANY_STRAYS, function(guess)
    rough[#rough + 1] = guess
    return true
  end)
  fault.cheapest_first(rough)
  for _, guess in ipairs { unpack(rough, 1, math.min(#rough, MOST_SPECTRA)) } do
    local guessed = assert(fault.apply(guess, sample))
    local spectrum = assert(case.spectrum(guessed.rope))
    local named, held = placings(guessed, spectrum, followed), false
    if try_each(after(try, guess), named) then
      return
    end
    local is_placed = try(fault.plus(guess, places.show(spectrum))) ~= nil
    for _, placing in ipairs(named) do
      local placed = placing.cause ~= "sections" and fault.apply({ placing }, sample)
      local sightings = placed and sightings_of(placed, followed, true)
      if sightings and placing.cause ~= "position_precision" then
        spectra.name(sample, frequencies, sightings, FEW_STRAYS, function(closer)
          held = try(fault.plus(closer, placing)) ~= nil or held
          return held
        end)
      end
    end
    if held or is_placed then
      return
    end
  end
end

---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@param followed integer[]
---@param sightings ropelab.Sighting[]
---@param try ropelab.Try
---@return boolean # whether any guess held
local function unnamed(sample, frequencies, followed, sightings, try)
  local found, by_axis, levers = {}, {}, {}
  for axis = 1, sample.rope.axes > 1 and sample.rope.axes or 0 do
    local only = {}
    for pair = 1, #followed do
      only[pair] = axis
    end
    by_axis[axis] = sightings_of(sample, only, true)
  end
  found[1] = by_axis[1] and axes.show(frequencies, followed, by_axis)
  local distinct, least = 0, math.huge
  for _, sighting in ipairs(sightings) do
    local lever = math.abs(sighting.lever)
    distinct, least =
      distinct + ((levers[lever] or lever == 0) and 0 or 1),
      lever > 0 and math.min(least, lever) or least
    levers[lever] = true
  end
  -- Any angles fit some frequencies at one position, and only near neighbours unwrap them. Without
  -- those, the fastest pair must vouch for the positions.
  local is_unwrapped = distinct > 1 and least <= 4
  if is_unwrapped or distinct > 0 and fit.strays_by_pair(sightings, frequencies)[1] == 0 then
    local shown = show_ratios(sample.rope, frequencies, sightings)
    local caveat = least > 4 and " Each is the nearest that fits, as no tokens are neighbours."
      or ""
    found[#found + 1] = shown and merge(shown, { finding = shown.finding .. caveat })
  end
  return try_each(try, found) ~= nil
end

---Whether most pairs turn the other way from one token to the next.
---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@param followed integer[]
---@return boolean
local function seems_reversed(sample, frequencies, followed)
  local measured, errors = fit.frequencies(sightings_of(sample, followed, false), frequencies)
  local votes = 0
  for pair, frequency in ipairs(frequencies) do
    local is_clear = math.abs(measured[pair]) > 4 * errors[pair]
    votes = votes + (not is_clear and 0 or measured[pair] * frequency < 0 and 1 or -1)
  end
  return votes > 0
end

---Guesses at the positions and the frequencies, in the sample's own direction.
---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@param followed integer[]
---@param try ropelab.Try
---@param is_near boolean the plan itself holds, under some rounding
---@return number # the least cost of those that held
local function search_angles(sample, frequencies, followed, try, is_near)
  local least = math.huge
  ---@type ropelab.Try
  local function noting(guess)
    local rank = try(guess)
    least = rank and math.min(least, fault.cost(guess)) or least
    return rank
  end
  if try_each(noting, placings(sample, frequencies, followed)) == 1 and sample.x.shape[2] > 2 then
    return least
  end
  local sightings = sightings_of(sample, followed, true)
  spectra.name(sample, frequencies, sightings, FEW_STRAYS, function(guess)
    return noting(guess) ~= nil
  end)
  noting { places.twice_in_part(frequencies) }
  local is_settled = is_near or least < TWO_FAULTS
  if unnamed(sample, frequencies, followed, sightings, noting) and least >= fault.FREE - 0.5 then
    -- At far positions free frequencies absorb a shift too, unless the fastest pair rules one out.
    is_settled = is_settled or fit.strays_by_pair(sightings, frequencies)[1] == 0
  end
  local is_placed = noting { places.show(frequencies) } ~= nil
  if not is_settled then
    local relative = sightings_of(sample, followed, false)
    if #relative > 0 and not (is_placed and fit.strays(relative, frequencies) <= FEW_STRAYS) then
      both(sample, frequencies, followed, relative, noting)
    end
  end
  return least
end

---Proposes guesses for a sample whose channels are settled.
---@param sample ropelab.ExplainCase
---@param try ropelab.Try
---@param thorough boolean false tries no other frequencies or positions
function factor.propose(sample, try, thorough)
  local rope, turns = sample.rope, measure.turns(sample, case.answer(sample))
  if turns.discord > MOST_DISCORD and not plan.has_head_angles(rope) then
    return -- a token's position and a pair's frequency would turn all the heads alike
  end
  try = uniform.with_gain(sample, turns, try)
  local rank, has_several = try {}, sample.x.shape[2] > 2
  if not thorough then
    return
  end
  local frequencies, followed = spectrum_of(sample)
  if rank == 1 and has_several then
    return frequencies and try { places.show(frequencies) }
  end
  -- Halving a linear scaling's factor doubles every angle too, and is the likelier mistake.
  local is_linear = spectra.scaling_type(rope) == "linear"
  local reverse = uniform.direction(not sample.backward)
  local twice = merge(uniform.TWICE, { cost = is_linear and 1.3 or 1 })
  local held = try_each(try, fault.plus(uniform.xpos_faults(rope), reverse, twice))
  if not (frequencies and followed) then
    return try_each(try, rope.axes > 1 and axes.name(rope) or {})
  elseif held == 1 and has_several and not is_linear then
    return
  end
  local is_reversed = not rank and seems_reversed(sample, frequencies, followed)
  for _, reversed in ipairs { is_reversed, not is_reversed } do
    local before = reversed and { reverse } or {}
    local turned, is_near = assert(fault.apply(before, sample)), (rank or held) ~= nil
    local own = reversed and not is_reversed and without_free_frequencies(try) or try
    local cost = search_angles(turned, frequencies, followed, after(own, before), is_near)
    -- Free numbers can undo a direction, so they do not show that it was reversed.
    if is_near or cost < (reversed and fault.FREE or math.huge) then
      return
    end
  end
end

return factor
