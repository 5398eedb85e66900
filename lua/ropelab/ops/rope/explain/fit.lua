-- Fitting numbers to measured turns. Angles are known only modulo a turn, so each fit goes from the
-- angles that depend least on its number to those that depend most, unwrapping as it goes.
local fit = {}

local TAU = 2 * math.pi

---@param angle number
---@return number # the same angle within half a turn of 0
local function wrap(angle)
  return angle - TAU * math.floor(angle / TAU + 0.5)
end

---A pair's angle beyond the expected one.
---@class ropelab.Extra
---@field frequency number above 0
---@field angle number

---@param extras ropelab.Extra[]
---@param shift number
---@return number # the mean square of what the shift leaves of the angles
function fit.shift_misfit(extras, shift)
  local misfit = 0
  for _, extra in ipairs(extras) do
    misfit = misfit + wrap(extra.angle - shift * extra.frequency) ^ 2
  end
  return misfit / #extras
end

---@param extras ropelab.Extra[]
---@param wraps integer whole turns of the slowest pair
---@param limit number a squared error, in any one pair, that is not worth finishing
---@return number?
local function unwrap_shift(extras, wraps, limit)
  local shift = (extras[1].angle + TAU * wraps) / extras[1].frequency
  for i = 2, #extras do
    local residual = wrap(extras[i].angle - shift * extras[i].frequency)
    -- An error in the pair before is magnified by the ratio of their frequencies.
    if (residual * extras[i - 1].frequency / extras[i].frequency) ^ 2 > limit then
      return nil
    end
    shift = shift + residual / extras[i].frequency
  end
  return shift
end

-- By the number of pairs: among many more turns than this, a few angles would fit some by chance.
local MAX_WRAPS = { 1000, 10000, 100000 }

---Shifts of position that might explain some extra angles: each larger, and closer, than the last.
---@param extras ropelab.Extra[] slowest first
---@param reach number the largest shift to look for
---@param enough number a misfit that ends the search
---@param grain? number of which each is a multiple; 1 by default
---@return number[]
function fit.shifts(extras, reach, enough, grain)
  local shifts, best = {}, 0.1
  grain = grain or 1
  local most = MAX_WRAPS[math.min(#extras, #MAX_WRAPS)]
  local turns = most and math.min(most, math.ceil(reach * extras[1].frequency / TAU)) or -1
  for step = 0, 2 * turns do
    local limit = math.min(best * #extras, 0.1)
    local shift = unwrap_shift(extras, step % 2 == 0 and -step / 2 or (step + 1) / 2, limit)
    shift = shift and math.floor(shift / grain + 0.5) * grain
    local misfit = shift and math.abs(shift) <= reach and fit.shift_misfit(extras, shift)
    if misfit and misfit < best / 2 then
      best, shifts[#shifts + 1] = misfit, shift
      if misfit <= enough then
        break
      end
    end
  end
  return shifts
end

---An angle that should be `lever` times its pair's frequency.
---@class ropelab.Sighting
---@field pair integer
---@field lever number
---@field position number the size of the token's, with which an f32 angle's error grows
---@field angle number
---@field error number

---The angle from each token to the next of its row, and to the row's first. These do not depend on
---where the row starts. With `absolute`, also the angle of each token itself.
---@param turns ropelab.Turns from x to y
---@param position fun(token: integer, pair: integer): number
---@param rows integer[] of each token
---@param absolute boolean
---@return ropelab.Sighting[]
function fit.sightings(turns, position, rows, absolute)
  local sightings, start = {}, 1
  ---@param token integer
  ---@param other? integer
  local function add(token, other)
    for pair = 1, turns.pairs do
      local cell, at = (token - 1) * turns.pairs + pair, position(token, pair)
      local lever, angle, error = at, turns.angle[cell], turns.error[cell]
      if other then
        cell = (other - 1) * turns.pairs + pair
        lever, angle = at - position(other, pair), angle - turns.angle[cell]
        error = error + turns.error[cell]
      end
      if error < math.huge then
        sightings[#sightings + 1] =
          { pair = pair, lever = lever, angle = angle, error = error, position = math.abs(at) }
      end
    end
  end
  for token = 1, turns.tokens do
    start = rows[token] == rows[start] and start or token
    if absolute then
      add(token)
    end
    if token > start then
      add(token, token - 1)
    end
    if token > start + 1 and not absolute then
      add(token, start)
    end
  end
  return sightings
end

-- An f32 angle is off by about this share of itself, and at worst by `CARELESS` times as much.
local F32_ANGLE, CARELESS = 2 ^ -22, 64
-- An angle that may be off by more than this cannot be unwrapped.
local UNWRAPS = 0.7

---@class ropelab.FitStep
---@field move number the least-squares change of the number
---@field error number its standard error; infinite if no sighting depends on it
---@field score number the log of the odds that the sightings follow these frequencies
---@field strays number the share of the sightings that do not

---Holds sightings against frequencies that depend on one uncertain number.
---@param sightings ropelab.Sighting[]
---@param frequencies number[]
---@param slopes number[] of each frequency against the number
---@param doubt number how far off the number may be
---@return ropelab.FitStep
local function step(sightings, frequencies, slopes, doubt)
  local along, curvature, scatter, score, strays = 0, 0, 0, 0, 0
  for _, sighting in ipairs(sightings) do
    local frequency, slope = frequencies[sighting.pair], sighting.lever * slopes[sighting.pair]
    local drift, spread =
      F32_ANGLE * math.abs(sighting.position * frequency), math.abs(slope) * doubt
    if spread < UNWRAPS then
      local residual = wrap(sighting.angle - sighting.lever * frequency)
      local width = 1.5 * (spread + sighting.error) + CARELESS * drift
      if math.abs(residual) <= width then
        local weighted = slope / (sighting.error + drift) ^ 2
        along, curvature = along + weighted * residual, curvature + weighted * slope
        scatter, score = scatter + (weighted * residual) ^ 2, score + 1 / (1 + width)
      else
        strays = strays + 1
      end
    end
  end
  local informed = curvature > 0
  return {
    move = informed and along / curvature or 0,
    -- A few angles can agree by chance more closely than rounding could have held them.
    error = informed and math.sqrt(scatter + curvature / 400) / curvature or math.huge,
    score = score - 2 * strays,
    strays = strays / math.max(#sightings, 1),
  }
end

---@param sightings ropelab.Sighting[]
---@param frequencies number[]
---@return number # the share of the sightings that the frequencies do not explain
function fit.strays(sightings, frequencies)
  return step(sightings, frequencies, frequencies, 0).strays
end

---@param sightings ropelab.Sighting[]
---@param count integer of pairs
---@return ropelab.Sighting[][]
local function by_pair(sightings, count)
  local groups = {}
  for pair = 1, count do
    groups[pair] = {}
  end
  for _, sighting in ipairs(sightings) do
    table.insert(groups[sighting.pair], sighting)
  end
  return groups
end

---@param sightings ropelab.Sighting[]
---@param frequencies number[]
---@return number[] # `fit.strays` of each pair's own sightings
function fit.strays_by_pair(sightings, frequencies)
  local strays = {}
  for pair, own in ipairs(by_pair(sightings, #frequencies)) do
    strays[pair] = fit.strays(own, frequencies)
  end
  return strays
end

---Each pair's frequency, with nothing assumed but that it is below half a turn for each position.
---@param sightings ropelab.Sighting[]
---@param expected number[] stand where a pair has no sighting
---@return number[] frequencies
---@return number[] errors their standard errors
function fit.frequencies(sightings, expected)
  local frequencies, errors = {}, {}
  for pair, own in ipairs(by_pair(sightings, #expected)) do
    table.sort(own, function(a, b)
      return math.abs(a.lever) < math.abs(b.lever)
    end)
    local frequency, curvature = expected[pair], 0
    for _, sighting in ipairs(own) do
      -- Where nearer sightings cannot count this one's turns, the expected frequency does.
      local precision = math.sqrt(curvature)
      local is_allowed = math.abs(frequency - expected[pair]) * precision < 2
      frequency = is_allowed and math.abs(sighting.lever) > precision and expected[pair]
        or frequency
      local drift = F32_ANGLE * math.abs(sighting.position * frequency)
      local weight = (sighting.lever / (sighting.error + drift)) ^ 2
      local residual = wrap(sighting.angle - sighting.lever * frequency)
      curvature = curvature + weight
      frequency = frequency + (weight > 0 and weight / curvature * residual / sighting.lever or 0)
    end
    frequencies[pair], errors[pair] = frequency, 0.25 / math.sqrt(curvature)
  end
  return frequencies, errors
end

local SLOPE_STEP, ROUNDS, SCOUTS, FEW = 1e-4, 16, 4, 256

---@param low number[]
---@param high number[]
---@param distance number
---@return number[]
local function slopes_between(low, high, distance)
  local slopes = {}
  for pair, frequency in ipairs(low) do
    slopes[pair] = (high[pair] - frequency) / distance
  end
  return slopes
end

---Gauss and Newton's method on the logarithm of a number, as the doubt about it shrinks.
---@param sightings ropelab.Sighting[]
---@param spectrum fun(value: number): number[]?
---@param value number
---@param doubt number
---@return number? value
---@return ropelab.FitStep? last
local function follow(sightings, spectrum, value, doubt)
  local last
  for _ = 1, ROUNDS do
    local here, beside = spectrum(value), spectrum(value * math.exp(SLOPE_STEP))
    if not (here and beside) then
      return nil
    end
    last = step(sightings, here, slopes_between(here, beside, SLOPE_STEP), doubt)
    local move = math.max(-1, math.min(last.move, 1))
    value = value * math.exp(move)
    local least = math.min(math.max(10 * last.error, math.abs(move)), 1)
    if last.strays > 0.5 or math.abs(move) < last.error / 4 and doubt <= 2 * least then
      break
    end
    doubt = math.max(least, doubt / 8)
  end
  return value, last
end

---The number, such as a base, whose frequencies best fit the sightings.
---@param sightings ropelab.Sighting[]
---@param spectrum fun(value: number): number[]? nil where the number is impossible
---@param low number
---@param high number the search starts at `low` times each power of the root of 2, up to this
---@param known table<integer, number[]|false> keeps the spectra of those starts for later fits
---@return number? value
---@return ropelab.FitStep? last its `error` is relative
function fit.number(sightings, spectrum, low, high, known)
  local few, starts, stride, before = {}, {}, math.log(2) / 2, nil
  for i = 1, math.min(FEW, #sightings) do -- the golden ratio falls in step with no period
    few[i] = sightings[#sightings <= FEW and i or math.floor(i * 0.618034 % 1 * #sightings) + 1]
  end
  for i = 0, math.log(high / low) / stride do
    local value = low * 2 ^ (i / 2)
    if known[i] == nil then
      known[i] = spectrum(value) or false
    end
    local here = known[i]
    if here and before then
      local found = step(few, here, slopes_between(before, here, stride), stride / 2)
      starts[#starts + 1] = found.strays < 0.5 and { value = value, score = found.score } or nil
    end
    before = here
  end
  table.sort(starts, function(a, b)
    return a.score > b.score or a.score == b.score and a.value < b.value
  end)
  local best, best_step
  for i = 1, math.min(SCOUTS, #starts) do
    local value, last = follow(few, spectrum, starts[i].value, stride / 2)
    if last and (not best_step or last.score > best_step.score) then
      best, best_step = value, last
    end
    if best_step and best_step.strays == 0 then
      break
    end
  end
  if best and best_step and best_step.strays < 0.5 then
    return follow(sightings, spectrum, best, math.min(20 * best_step.error, stride / 2))
  end
end

---@class ropelab.Rounded
---@field value number
---@field cost number rises with its digits
---@field rough? boolean

-- A round number may be this many standard errors from a fitted one, by its digits. Rounding to 16
-- bits biases a fit, and people choose round numbers.
local REACH = { 24, 16, 8 }

---The numbers that a fitted one may stand for, the roundest first, and then itself.
---@param value number
---@param error number relative
---@return ropelab.Rounded[]
function fit.round_values(value, error)
  local values = {}
  for digits = 1, 12 do
    local rounded = tonumber(("%." .. digits .. "g"):format(value)) --[[@as number]]
    local distance, last = math.abs(rounded / value - 1), values[#values]
    local cost = 1 + digits / 16 + math.min(math.max(digits - 3, 0) / 6, 0.5) -- long ones are rare
    if distance <= (REACH[digits] or 5) * error and not (last and last.value == rounded) then
      values[#values + 1] = { value = rounded, cost = cost }
    end
    if distance <= error / 4 or digits == 12 then
      values[#values + 1] = { value = rounded, cost = cost + 0.1, rough = true }
      break
    end
  end
  return values
end

return fit
