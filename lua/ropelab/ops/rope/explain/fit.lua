-- Fitting numbers to measured turns. Angles are known only modulo a turn, so each fit goes from the
-- angles that depend least on its number to those that depend most, unwrapping as it goes.
local fit = {}

local TAU = 2 * math.pi

---@param angle number
---@return number # the same angle within half a turn of 0
local function wrap(angle)
  return angle - TAU * math.floor(angle / TAU + 0.5)
end

---The factor between the right answer and the output.
---@param seen ropelab.Measurements
---@return number factor
---@return number error its standard error
function fit.amplitude(seen)
  local along, from, to = 0, 0, 0
  for _, turns in ipairs(seen.from_answer) do
    for _, turn in ipairs(turns) do
      along, from, to = along + turn.re, from + turn.from, to + turn.to
    end
  end
  local factor = along / from
  local residual = math.max(to - factor * along, 1e-14 * to) -- the floor is f64's cancellation
  -- Rounding errors grow with the values, which doubles what equal errors would give; and a
  -- kernel holds its amplitude in f32.
  return factor, math.max(2 * math.sqrt(residual / from / seen.values), 2 ^ -24 * math.abs(factor))
end

local MAX_OFFSET, MAX_WRAPS = 2 ^ 40, 100000

---Each pair's extra angle, slowest pair first.
---@param seen ropelab.Measurements
---@return { frequency: number, angle: number }[]
local function extra_angles(seen)
  local extras = {}
  for pair, frequency in ipairs(seen.frequencies) do
    local re, im = 0, 0
    for _, turns in ipairs(seen.from_answer) do
      re, im = re + turns[pair].re, im + turns[pair].im
    end
    if frequency ~= 0 and re * re + im * im > 0 then
      local angle = math.atan2(frequency < 0 and -im or im, re)
      extras[#extras + 1] = { frequency = math.abs(frequency), angle = angle }
    end
  end
  table.sort(extras, function(a, b)
    return a.frequency < b.frequency
  end)
  return extras
end

---@param extras { frequency: number, angle: number }[]
---@param wraps integer whole turns of the slowest pair
---@param limit number a misfit not worth finishing
---@return integer shift
---@return number misfit
local function unwrap_shift(extras, wraps, limit)
  local shift = (extras[1].angle + TAU * wraps) / extras[1].frequency
  for i = 2, #extras do
    local residual = wrap(extras[i].angle - shift * extras[i].frequency)
    -- An error in the pair before is magnified by the ratio of their frequencies.
    if (residual * extras[i - 1].frequency / extras[i].frequency) ^ 2 > limit then
      return 0, math.huge
    end
    shift = shift + residual / extras[i].frequency
  end
  shift = math.floor(shift + 0.5)
  local misfit = 0
  for _, extra in ipairs(extras) do
    misfit = misfit + wrap(extra.angle - shift * extra.frequency) ^ 2
  end
  return shift, misfit
end

---Shifts of every position that might explain the output: each larger, and closer, than the last.
---@param seen ropelab.Measurements
---@return integer[]
function fit.shifts(seen)
  local extras, shifts, best = extra_angles(seen), {}, 0.1 * #seen.frequencies
  if #extras == 0 then
    return shifts
  end
  for step = 0, 2 * math.min(MAX_WRAPS, math.ceil(MAX_OFFSET * extras[1].frequency / TAU)) do
    local shift, misfit = unwrap_shift(extras, step % 2 == 0 and -step / 2 or (step + 1) / 2, best)
    if misfit < best / 2 and math.abs(shift) <= MAX_OFFSET then
      best, shifts[#shifts + 1] = misfit, shift ~= 0 and shift or nil
    end
  end
  return shifts
end

---An angle that should be `lever * exp(-exponent * ln base)`.
---@class ropelab.Sighting
---@field lever number
---@field exponent number
---@field angle number
---@field weight number

---The angle of each pair at each token, and from each token to the next, by rising lever.
---@param seen ropelab.Measurements
---@param scales number[] what scaling multiplies each usable pair's frequency by
---@return ropelab.Sighting[]
local function sightings_of(seen, scales)
  local sightings, pairs_count = {}, #seen.from_input[1]
  ---@param pair integer
  ---@param steps number
  ---@param angle number
  ---@param weight number
  local function add(pair, steps, angle, weight)
    local lever, exponent = steps * scales[pair], (pair - 1) / pairs_count
    if lever ~= 0 and weight > 0 and weight < math.huge then
      sightings[#sightings + 1] =
        { lever = lever, exponent = exponent, angle = angle, weight = weight }
    end
  end
  for pair = 2, #scales do
    for token, turns in ipairs(seen.from_input) do
      local turn, position = turns[pair], seen.positions[token][pair]
      local angle = math.atan2(turn.im, turn.re)
      add(pair, position, angle, turn.from)
      if token > 1 then
        local before = seen.from_input[token - 1][pair]
        local steps = position - seen.positions[token - 1][pair]
        add(
          pair,
          steps,
          angle - math.atan2(before.im, before.re),
          math.min(turn.from, before.from) / 4
        )
      end
    end
  end
  table.sort(sightings, function(a, b)
    return math.abs(a.lever) * 1e-4 ^ a.exponent < math.abs(b.lever) * 1e-4 ^ b.exponent
  end)
  return sightings
end

---@param sighting ropelab.Sighting
---@param log_base number
---@return number residual
---@return number slope of the angle against ln base
local function compare(sighting, log_base)
  local angle = sighting.lever * math.exp(-sighting.exponent * log_base)
  return wrap(sighting.angle - angle), -sighting.exponent * angle
end

local LOG_BASES, START_STEP, SEARCH_SIGHTINGS, ANGLE_NOISE = 28, 0.01, 120, 0.01

---Refines a guess as a Kalman filter would, passing over angles that it cannot yet unwrap.
---@param sightings ropelab.Sighting[]
---@param log_base number
---@return number log_base
---@return number misfit
local function follow(sightings, log_base)
  local variance, misfit = START_STEP ^ 2, 0
  for pass = 1, 3 do
    for _, sighting in ipairs(sightings) do
      local residual, slope = compare(sighting, log_base)
      local spread = slope * slope * variance
      if pass == 3 then
        misfit = misfit + residual * residual
      elseif spread < 1 then
        local gain = variance / (spread + ANGLE_NOISE ^ 2)
        log_base, variance = log_base + gain * slope * residual, gain * ANGLE_NOISE ^ 2
      end
    end
  end
  return log_base, misfit
end

---@param seen ropelab.Measurements
---@param scales number[] what scaling multiplies each usable pair's frequency by
---@return number? base
---@return number error its relative standard error
---@return number steepest how far a relative change of the base moves any angle
function fit.base(seen, scales)
  local sightings, few = sightings_of(seen, scales), {}
  for i = 1, #sightings, math.max(1, math.floor(#sightings / SEARCH_SIGHTINGS)) do
    few[#few + 1] = sightings[i]
  end
  local log_base, best = nil, 0.3 * #few
  for start = 0, #few > 0 and LOG_BASES or -1, START_STEP do
    local found, misfit = follow(few, start)
    if misfit < best then
      log_base, best = found, misfit
    end
  end
  if not log_base then
    return nil, 0, 0
  end
  local error, steepest = 0, 0
  for _ = 1, 4 do -- weighted least squares on them all
    local along, curvature, scatter = 0, 0, 0
    for _, sighting in ipairs(sightings) do
      local residual, slope = compare(sighting, log_base)
      along = along + sighting.weight * slope * residual
      curvature = curvature + sighting.weight * slope * slope
      scatter = scatter + (sighting.weight * slope * residual) ^ 2
      steepest = math.max(steepest, math.abs(slope))
    end
    log_base, error = log_base + along / curvature, 2 * math.sqrt(scatter) / curvature
  end
  -- A few angles can agree by chance, more closely than f32 could have held them.
  return math.exp(log_base), math.max(error, 2 ^ -23 / steepest / math.sqrt(#sightings)), steepest
end

---Numbers within `margin` of a fitted one, the roundest first.
---@param value number
---@param margin number
---@return number[]
function fit.round_values(value, margin)
  local values = {}
  for digits = 1, 12 do
    local rounded = tonumber(("%." .. digits .. "g"):format(value))
    if rounded and math.abs(rounded - value) <= margin and rounded ~= values[#values] then
      values[#values + 1] = rounded
    end
  end
  return { unpack(values, 1, math.min(#values, 4)) }
end

return fit
