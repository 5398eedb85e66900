-- Names the positions at which tokens were rotated, or else shows them token by token.
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"
local fault = require "ropelab.ops.rope.explain.fault"
local fit = require "ropelab.ops.rope.explain.fit"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local uniform = require "ropelab.ops.rope.explain.uniform"

local TRAITS = require("ropelab.base.dtype").TRAITS

local places = {}

local SHIFT_REACH, TOKEN_REACH, ACCORD = 2 ^ 40, 2 ^ 20, 0.97
local FRACTION_REACH, GRAIN = 2 ^ 10, 1 / 4 -- as where a patch is placed by its middle
local F16_MAX = 65504
local LEAST_DOUBLED = 2 -- one token may stand at double its position by chance
-- Positions are solved for every token, so from few pairs and heads, and a few rows at a time.
local SOLVING_PAIRS, SOLVING_HEADS, CHUNK = 16, 2, 4096

local COMPARE = {
  advice = "Give the kernel the positions that the check was given. Those that it used are in "
    .. "measured.positions.",
}

---@param frequencies number[]
---@param most integer
---@return integer[] # an even spread of the pairs that turn, slowest first
local function slowest_first(frequencies, most)
  local turning, chosen = {}, {}
  for pair, frequency in ipairs(frequencies) do
    turning[#turning + 1] = frequency ~= 0 and pair or nil
  end
  table.sort(turning, function(a, b)
    return math.abs(frequencies[a]) < math.abs(frequencies[b])
  end)
  local count = math.min(#turning, most)
  for i = 1, count do
    chosen[i] = turning[1 + math.floor((i - 1) * (#turning - 1) / math.max(count - 1, 1))]
  end
  return chosen
end

---Each chosen pair's angle beyond the answer, pooled over a run of tokens.
---@param turns ropelab.Turns
---@param frequencies number[]
---@param chosen integer[]
---@param first integer
---@param last integer
---@return ropelab.Extra[]
---@return number # from 0 to 1: how well the tokens agree
local function extras_of(turns, frequencies, chosen, first, last)
  local extras, lengths, count = {}, 0, 0
  for i, pair in ipairs(chosen) do
    local re, im, frequency = 0, 0, frequencies[pair]
    for cell = (first - 1) * #chosen + i, last * #chosen, #chosen do
      local weight = turns.error[cell] < math.huge and 1 or 0
      re, im = re + weight * math.cos(turns.angle[cell]), im + weight * math.sin(turns.angle[cell])
      count = count + weight
    end
    lengths = lengths + math.sqrt(re * re + im * im)
    if re ~= 0 or im ~= 0 then
      local angle = math.atan2(frequency < 0 and -im or im, re)
      extras[#extras + 1] = { frequency = math.abs(frequency), angle = angle }
    end
  end
  return extras, lengths / math.max(count, 1)
end

---The shifts of all of a sample's positions that might explain it. 0 may be among them.
---@param sample ropelab.ExplainCase
---@param frequencies number[] 0 leaves a pair out
---@return number[] # a fraction comes last
function places.shifts(sample, frequencies)
  local chosen, answer =
    slowest_first(frequencies, #frequencies), case.if_possible(case.answer, sample)
  if not (answer and chosen[1]) then
    return {}
  end
  local turns = measure.turns(sample, answer, chosen)
  local extras, accord = extras_of(turns, frequencies, chosen, 1, turns.tokens)
  if accord <= ACCORD then
    return {}
  end
  local enough = measure.roundoff(sample) ^ 2
  local shifts = fit.shifts(extras, SHIFT_REACH, enough)
  local fraction = fit.shifts(extras, FRACTION_REACH, enough, GRAIN)[1]
  shifts[#shifts + 1] = fraction and fraction % 1 ~= 0 and fraction or nil
  return shifts
end

---@param placement table
---@param shift number
---@return ropelab.Fault
local function offset(placement, shift)
  local given, is_whole = placement.offset or 0, shift % 1 == 0
  local is_scalar = is_whole
    and type(given) == "number"
    and not (placement.positions or placement.grid)
  local name = placement.grid and "grid.start"
    or (placement.positions or not is_whole) and "positions"
    or "offset"
  local way = shift > 0 and "later" or "earlier"
  return {
    cause = "offset",
    cost = is_whole and 1 + math.log(math.abs(shift)) / 256 or 1.4,
    fitted = not is_whole,
    exact_only = math.abs(shift) > 2 ^ 21, -- f32 angles are then off by a radian
    value = is_scalar and given + shift or shift,
    finding = ("Every token was rotated as if it stood %.14g %s."):format(math.abs(shift), way),
    advice = "Change the kernel's positions, or if they are right, give the call:",
    changes = is_scalar and { { option = "offset", value = given + shift, of = "call" } } or nil,
    code = not is_scalar
        and ("%s = %s %s %.14g"):format(name, name, shift > 0 and "+" or "-", math.abs(shift))
      or nil,
    change = function(subject)
      return merge(
        subject,
        { positions = subject.positions:to { dtype = not is_whole and "f64" or nil } + shift }
      )
    end,
  }
end

---What a kernel has left out, if it merely counts the tokens of each row.
---@param subject ropelab.ExplainCase
---@return string
local function what_counting_ignores(subject)
  local placement, ids = subject.placement, assert(subject.positions):select(1, 1)
  if subject.rope.axes > 1 then
    return "The coordinates were ignored"
  elseif placement.cu_seqlens then
    return "Positions do not restart at each packed sequence"
  elseif placement.cp then
    return "The positions of this rank's chunks were ignored"
  elseif not placement.positions then
    return "One offset was used for all rows"
  end
  local seq = ids.shape[2]
  local steps = seq > 2 and ids:narrow(2, 2, seq - 1) - ids:narrow(2, 1, seq - 1)
  local hint = steps and steps:narrow(2, 1, 1):min() <= 0 and ", and with them the left padding"
    or steps and steps:min() < 0 and ", so packed sequences do not restart"
  return "The position ids were ignored" .. (hint or "")
end

---Tokens that are counted along each row, or through all the rows, whatever their positions.
---@param through_rows boolean
---@param start integer
---@return ropelab.Fault
local function counted(through_rows, start)
  return merge(COMPARE, {
    cause = "positions",
    cost = (through_rows and 1.2 or 1.1) + (start == 0 and 0 or 0.2),
    exact_only = math.abs(start) > 2 ^ 21,
    change = function(subject)
      local numbers, seq = subject.numbers, subject.seq
      local counts = through_rows and numbers or numbers - (numbers / seq):floor() * seq
      counts = counts:to { dtype = "i64" } + start
      local finding = through_rows and "Positions run on from one row to the next"
        or what_counting_ignores(subject)
      return merge(subject, { positions = counts:expand(subject.positions.shape) }),
        {
          finding = ("%s: the tokens were counted from %d."):format(finding, start),
          measured = { positions = counts:select(1, 1) },
        }
    end,
  })
end

---@param dtype string
---@return ropelab.Fault
function places.held_in(dtype)
  local finding = "Positions were held in %s, which cannot count past %d by ones."
  return {
    cause = "position_precision",
    value = dtype,
    cost = 0.9,
    finding = finding:format(dtype, 1 / TRAITS[dtype].roundoff),
    advice = "Keep the kernel's positions in integers:",
    code = 'positions = rl.arange(seq, { dtype = "i64" })',
    change = function(subject)
      local rounded = case.through(subject.positions, dtype)
      local fits = dtype ~= "f16" or subject.positions:abs():max() <= F16_MAX
      local matters = fits and rounded:ne(subject.positions):sum() > 0
      return matters and merge(subject, { positions = rounded }) or nil
    end,
  }
end

---The positions that have a name, among those that a sample might have.
---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@return ropelab.Fault[]
function places.name(sample, frequencies)
  local found, placement = {}, sample.placement
  for _, shift in ipairs(places.shifts(sample, frequencies)) do
    found[#found + 1] = shift ~= 0 and offset(placement, shift) or nil
  end
  for _, dtype in ipairs { "bf16", "f16", "f32" } do
    found[#found + 1] = places.held_in(dtype)
  end
  local is_plain = not (
      placement.positions
      or placement.grid
      or placement.cu_seqlens
      or placement.cp
    ) and type(placement.offset) ~= "table"
  local has_rows = sample.numbers:max() >= sample.seq
  for _, through_rows in ipairs { false, true } do
    if through_rows and has_rows or not through_rows and not is_plain then
      local from_zero = assert(fault.apply({ counted(through_rows, 0) }, sample))
      for _, start in ipairs(places.shifts(from_zero, frequencies)) do
        found[#found + 1] = start % 1 == 0 and counted(through_rows, start) or nil
      end
    end
  end
  return found
end

---How much later than its position each token was rotated. Most are as late as the one before.
---@param subject ropelab.ExplainCase
---@param frequencies number[]
---@return integer[]? # nil if any token's angles fit no position
local function solve(subject, frequencies)
  local chosen, shifts, shift = slowest_first(frequencies, SOLVING_PAIRS), {}, 0
  local few, batch, seq = case.first_heads(subject, SOLVING_HEADS), unpack(subject.x.shape)
  -- A position one away moves the fastest pair by its frequency.
  local close = chosen[1]
    and math.min(math.abs(frequencies[chosen[#chosen]]) / 3, 0.3) ^ 2 / #chosen
  local rows, length = math.max(math.floor(CHUNK / seq), 1), math.min(seq, CHUNK)
  for row = 1, close and batch or 0, rows do
    for first = 1, seq, length do
      local part = merge(few)
      for name, dim in pairs { x = 1, y = 1, positions = 2 } do
        part[name] = few[name]
          :narrow(dim, row, math.min(rows, batch - row + 1))
          :narrow(dim + 1, first, math.min(length, seq - first + 1))
      end
      local turns = measure.turns(part, case.answer(part), chosen)
      for token = 1, turns.tokens do
        local extras = extras_of(turns, frequencies, chosen, token, token)
        if extras[1] and fit.shift_misfit(extras, shift) > close then
          local fitting = fit.shifts(extras, TOKEN_REACH, close)
          if not fitting[1] then
            return nil
          end
          shift = fitting[#fitting]
        end
        shifts[#shifts + 1] = shift
      end
    end
  end
  return shifts[1] and shifts
end

---@param shifts integer[]
---@param given number[] each token's position, on the first axis
---@param seq integer
---@return table? # the fields of the fault
local function describe(shifts, given, seq)
  ---@param token integer
  ---@param other integer
  ---@return boolean
  local function stands_with(token, other)
    return given[other] ~= nil
      and given[other] ~= given[token]
      and given[other] + shifts[other] == given[token] + shifts[token]
  end
  local runs = fault.runs(#shifts, function(token)
    local shift, row = shifts[token], math.floor((token - 1) / seq)
    local is_stuck = stands_with(token, token - 1) or stands_with(token, token + 1)
    local label = is_stuck and ("all stand at %.12g"):format(given[token] + shift) or shift
    return shift ~= 0 and ("%d %s"):format(row, label) or nil
  end)
  if not runs[1] then
    return nil
  end
  local clauses = fault.list(runs, function(run)
    local shift, row = shifts[run.first], math.floor((run.first - 1) / seq)
    local lateness = ("%d %s"):format(math.abs(shift), shift > 0 and "late" or "early")
    local tokens = fault.span(
      "token",
      { first = run.first - row * seq, last = run.last - row * seq }
    ) .. (#shifts > seq and (" of row %d"):format(row + 1) or "")
    local lone, stuck = run.first == run.last, run.label:match " all .*"
    if stuck and not lone then
      return tokens .. stuck
    elseif run.last - run.first + 1 == seq then
      return ("row %d's positions start %s"):format(row + 1, lateness)
    end
    return ("%s %s %s, %s %.12g and not %.12g"):format(
      tokens,
      lone and "is" or "are",
      lateness,
      lone and "at" or "from",
      given[run.first] + shift,
      given[run.first]
    )
  end)
  -- A shift for every token could stand in for a direction or a scaling; a few shifts could not.
  local cost = fault.FREE + 2 * math.min(2 * #runs / #shifts, 1)
  return { finding = ("Counting from 1, %s."):format(clauses), cost = cost }
end

---Each token's own position, where no name fits.
---@param frequencies number[]
---@return ropelab.Fault
function places.show(frequencies)
  return merge(COMPARE, {
    cause = "positions",
    cost = fault.FREE,
    change = function(subject)
      local shifts, ids = solve(subject, frequencies), assert(subject.positions)
      local _, batch, seq = unpack(ids.shape)
      if not shifts then
        return nil
      end
      local late = create.tensor(shifts, { dtype = "i64", device = ids.device })
      local positions = ids + late:view { 1, batch, seq }
      local fields = describe(shifts, ids:select(1, 1):reshape({ -1 }):totable(), seq) or {}
      fields.measured = { positions = ids.shape[1] == 1 and positions:select(1, 1) or positions }
      return merge(subject, { positions = positions }), fields
    end,
  })
end

---Some tokens at double their positions, as when a cached prefix is rotated again.
---@param frequencies number[]
---@return ropelab.Fault
function places.twice_in_part(frequencies)
  return merge(uniform.TWICE, {
    cost = 1.6,
    change = function(subject)
      local ids = assert(subject.positions)
      local shifts = ids.shape[1] == 1 and solve(subject, frequencies)
      local given, doubled = ids:reshape({ -1 }):totable(), 0
      for token, shift in ipairs(shifts or {}) do
        doubled = shift == 0 and doubled or shift == given[token] and doubled + 1 or -math.huge
      end
      if not shifts or doubled < LEAST_DOUBLED then
        return nil
      end
      local late = create.tensor(shifts, { dtype = "i64", device = ids.device }):view(ids.shape)
      local finding = "%d of the %d tokens were rotated twice, the last of them at position %.12g."
      return merge(subject, { positions = ids + late }),
        { finding = finding:format(doubled, #shifts, late:max()) }
    end,
  })
end

return places
