-- Names the frequencies that the sightings show: another base or scaling.
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"
local fault = require "ropelab.ops.rope.explain.fault"
local fit = require "ropelab.ops.rope.explain.fit"
local merge = require("ropelab.base.tables").merge
local validate = require "ropelab.base.validate"

local spectra = {}

local FACTORS, BANDED_FACTORS, BASES = { 1 / 16, 1024 }, { 1, 256 }, { 1.5, 1e12 }
local SCALING_NUMBERS = {
  "factor",
  "original_max_position_embeddings",
  "low_freq_factor",
  "high_freq_factor",
  "beta_fast",
  "beta_slow",
  "partial_rotary_factor",
}
local SAME = 2e-5 -- fast math's frequencies can pass for those of a number this near the plan's
local VAGUE = 0.004 -- a relative error, five times which would be noticed
local USUAL_FACTORS, TABLE_BIAS = { 2, 2.5, 4, 8, 16, 32, 40, 64 }, 2 ^ -8
local YARN_DEFAULTS = { beta_fast = 32, beta_slow = 1 }
local LLAMA3 = { low_freq_factor = 1, high_freq_factor = 4 }
local TRAINED_LENGTHS = { 8192, 4096, 32768, 2048, 16384, 65536, 131072, 1024, 512 }

---Frequencies that follow from one number.
---@class ropelab.SpectrumFamily
---@field range number[]
---@field fault_at fun(value: number): ropelab.Fault
---@field options fun(value: number): table changes to the plan
---@field own? number the plan's value, which is no fault
---@field cost? number beyond that of the number
---@field usual_only? boolean so many such families are tried that an odd number would fit by chance

---@param rope ropelab.Rope
---@return string? # nil for none
function spectra.scaling_type(rope)
  local scaling = rope.scaling or {}
  local name = scaling.rope_type or scaling.type
  return name == "su" and "longrope" or name ~= "default" and name or nil
end

---@param options table
---@param value number|string
---@param finding string
---@param ... any for the finding
---@return ropelab.Fault
local function scaling_fault(options, value, finding, ...)
  return fault.of_plan("scaling", options, { value = value, finding = finding:format(...) })
end

---@param rope ropelab.Rope
---@return ropelab.Fault
local function dropped(rope)
  local finding = "The output is the rotation without the plan's scaling (%s)."
  return scaling_fault({ scaling = false }, "none", finding, spectra.scaling_type(rope))
end

---The faults that need no number.
---@param rope ropelab.Rope
---@param frequencies number[]
---@param axes integer[]
---@return ropelab.Fault[]
local function switches(rope, frequencies, axes)
  local kind, scaling = spectra.scaling_type(rope), rope.scaling or {}
  local found = { kind and dropped(rope) }
  if kind == "yarn" then
    local truncate = scaling.truncate == false
    local finding = "YaRN's ramp was computed with truncate = %s."
    found[2] = scaling_fault(
      { scaling = merge(scaling, { truncate = truncate }) },
      "truncate",
      finding,
      truncate
    )
  elseif kind == "longrope" then
    local trained = scaling.original_max_position_embeddings or scaling.max_position_embeddings
    local is_long = (case.plan_options(rope).seq_len or 0) > trained
    local name = is_long and "short_factor" or "long_factor"
    local finding = "The output uses LongRoPE's %s, which is for a seq_len %s %d."
    local seq_len = math.floor(trained) + (is_long and 0 or 1)
    found[2] = scaling_fault(
      { seq_len = seq_len },
      name,
      finding,
      name,
      is_long and "up to" or "above",
      trained
    )
  end
  if rope.sections and rope.base and rope.axes > 1 then
    local restarts = rope.section_freqs == "shared"
    found[#found + 1] = fault.of_plan(
      "sections",
      { section_freqs = restarts and "restart" or "shared" },
      {
        finding = restarts and "The frequencies start again in each section."
          or "The frequencies run on through the sections, and do not start again in each.",
      }
    )
  end
  for _, dtype in ipairs(case.spectrum(rope) and { "bf16", "f16" } or {}) do
    found[#found + 1] = {
      cause = "low_precision_math",
      value = dtype,
      finding = ("The frequencies were rounded to %s."):format(dtype),
      advice = "Keep them in f32 at the least:",
      code = 'inv_freq = rope:inv_freq():to { dtype = "f32" }',
      fitted = true,
      change = function(subject)
        local rounded = case
          .through(create.tensor(frequencies, { dtype = "f64", device = "cpu" }), dtype)
          :totable()
        return merge(subject, { rope = case.with_spectrum(subject.rope, rounded, axes) })
      end,
    }
  end
  return found
end

---@param rope ropelab.Rope
---@return ropelab.SpectrumFamily
local function bases(rope)
  return {
    range = BASES,
    own = rope.base,
    options = function(value)
      return merge(case.NO_SOURCE, { base = value })
    end,
    fault_at = function(value)
      local found = fault.of_option("base", value, rope, { unsaid = case.NO_SOURCE })
      for _, name in ipairs(validate.sorted_keys(case.NO_SOURCE)) do
        if case.plan_options(rope)[name] then -- which a base cannot go with
          table.insert(found.changes, { option = name, value = false, of = "plan" })
          local finding = "The output has the plain frequencies of base %s, and not the plan's %s."
          found.finding = finding:format(fault.show(value), name == "inv_freq" and name or "tables")
        end
      end
      return found
    end,
  }
end

---@param scaling table
---@param key string
---@param finding string with a place for the value
---@param fields table the rest of the family
---@return ropelab.SpectrumFamily
local function scalings(scaling, key, finding, fields)
  ---@param value number
  ---@return table
  local function options(value)
    return { scaling = merge(scaling, { [key] = value }) }
  end
  return merge(fields, {
    options = options,
    fault_at = function(value)
      return scaling_fault(options(value), value, finding, fault.show(value))
    end,
  })
end

---Dynamic scaling is a base that grows with the length, by whole lengths.
---@param rope ropelab.Rope
---@return ropelab.SpectrumFamily
local function lengths(rope)
  local scaling, pairs_count = assert(rope.scaling), rope.rotary_dim / 2
  local factor, trained = scaling.factor, scaling.max_position_embeddings
  return {
    range = { trained, trained * 1024 },
    cost = -0.25, -- a length has no reason to be round
    options = function(value)
      local growth = math.max(factor * value / trained - factor + 1, 1)
      return { scaling = false, base = rope.base * growth ^ (pairs_count / (pairs_count - 1)) }
    end,
    fault_at = function(value)
      local length = math.floor(value + 0.5)
      local finding = "The dynamic scaling is that of seq_len %d."
      return scaling_fault({ seq_len = length }, length, finding, length)
    end,
  }
end

---The base, and each number of the plan's scaling.
---@param rope ropelab.Rope
---@return ropelab.SpectrumFamily[]
local function own_families(rope)
  local kind, families = spectra.scaling_type(rope), { bases(rope) }
  local scaling = merge(kind == "yarn" and YARN_DEFAULTS or {}, rope.scaling or {})
  for i, key in ipairs(kind and kind ~= "longrope" and SCALING_NUMBERS or {}) do
    local own = scaling[key]
    if own or key == "factor" then
      local expected = own and ", not " .. fault.show(own) or ""
      local finding = ("The output was scaled with %s %%s%s."):format(key, expected)
      local range = key == "factor" and FACTORS or { own / 64, own * 64 }
      local fields = { range = range, own = own, cost = i > 1 and 0.2 or 0 }
      families[#families + 1] = scalings(rope.scaling, key, finding, fields)
    end
  end
  if kind == "dynamic" and rope.rotary_dim > 2 then
    families[#families + 1] = lengths(rope)
  end
  return families
end

---Scalings that the plan does not have.
---@param rope ropelab.Rope
---@param types string[]
---@return ropelab.SpectrumFamily[]
local function other_families(rope, types)
  local kind, families = spectra.scaling_type(rope), {}
  ---@param scaling table
  ---@param cost number
  local function add(scaling, cost)
    local length = scaling.original_max_position_embeddings
    local finding = ("The output has %s scaling with factor %%s%s, %s."):format(
      scaling.type,
      length and (" from a length of %d"):format(length) or "",
      kind and "in place of the plan's" or "and the plan has none"
    )
    families[#families + 1] = scalings(scaling, "factor", finding, {
      range = length and BANDED_FACTORS or FACTORS,
      cost = cost,
      usual_only = length ~= nil,
      own = 1,
    })
  end
  for _, name in ipairs(types) do
    if name == "linear" and kind ~= name then
      add({ type = name }, 0.1)
    end
    for i, length in ipairs(name ~= "linear" and TRAINED_LENGTHS or {}) do
      local scaling = { type = name, original_max_position_embeddings = length }
      add(merge(name == "llama3" and LLAMA3 or {}, scaling), 0.4 + i / 64)
    end
  end
  return families
end

---@param round ropelab.Rounded
---@return boolean # whether a model might have it as a scaling's factor
local function is_usual(round)
  return not round.rough and round.value > 1 and round.value % 0.5 == 0
end

-- Each fit of a family starts from the same values, and making their plans is most of its work.
---@type table<ropelab.Rope, table<string, table>>
local starting_spectra = setmetatable({}, { __mode = "k" })

---@param rope ropelab.Rope
---@param options table
---@return number[]?
local function spectrum_with(rope, options)
  return case.frequencies(rope:with(options))
end

---@param rope ropelab.Rope
---@param family ropelab.SpectrumFamily
---@param sightings ropelab.Sighting[]
---@param most_strays number
---@return ropelab.Fault[]
local function fit_family(rope, family, sightings, most_strays)
  local low, high = unpack(family.range)
  local known, key = starting_spectra[rope] or {}, fault.show { low, family.options(high) }
  starting_spectra[rope], known[key] = known, known[key] or {}
  local value, last = fit.number(sightings, function(value)
    return (case.if_possible(spectrum_with, rope, family.options(value)))
  end, low, high, known[key])
  local found = {}
  if value and last and last.strays <= most_strays then
    local doubt = last.error > VAGUE and " These tokens fix that number only roughly." or ""
    for _, round in ipairs(fit.round_values(value, math.min(last.error, 0.1))) do
      local fields = { cost = round.cost + (family.cost or 0), fitted = true, rough = round.rough }
      local is_other = not family.own or math.abs(round.value / family.own - 1) > SAME
      local is_likely = is_other and (is_usual(round) or not family.usual_only)
      local named = is_likely and merge(family.fault_at(round.value), fields) or nil
      found[#found + 1] = named and merge(named, { finding = named.finding .. doubt })
    end
  end
  return found
end

---Guesses at the frequencies, by rising cost.
---@param subject ropelab.ExplainCase
---@param frequencies number[] the plan's
---@param sightings ropelab.Sighting[]
---@param most_strays number the share of the sightings that may disagree
---@param try fun(guess: ropelab.Guess): boolean? says whether the guess holds
function spectra.name(subject, frequencies, sightings, most_strays, try)
  local rope, held = subject.rope, false
  ---@param from ropelab.Rope
  ---@param families ropelab.SpectrumFamily[]
  ---@param before ropelab.Guess
  local function try_families(from, families, before)
    for _, family in ipairs(families) do
      for _, found in ipairs(fit_family(from, family, sightings, most_strays)) do
        held = try(fault.plus(before, found)) or held
      end
    end
  end
  local axes = assert(select(2, case.spectrum(rope)))
  for _, switch in ipairs(switches(rope, frequencies, axes)) do
    local changed = case.if_possible(fault.apply, { switch }, subject)
    local spectrum = changed and case.spectrum(changed.rope)
    if spectrum and fit.strays(sightings, spectrum) <= most_strays then
      held = try { switch } or held
    end
  end
  try_families(rope, own_families(rope), {})
  if rope.base then
    local unknown = not held and fit.strays(sightings, frequencies) > 0
    try_families(
      rope,
      other_families(rope, unknown and { "linear", "llama3", "yarn" } or { "linear" }),
      {}
    )
    if unknown and not held and spectra.scaling_type(rope) then
      local plain = rope:with { scaling = false }
      try_families(plain, { bases(plain) }, { dropped(rope) })
    end
  end
end

---A scaling may set the amplitude, which shows even where the positions are too small to.
---@param rope ropelab.Rope
---@param gain number
---@param error number relative
---@return ropelab.Fault[] # the usual scalings that give this gain
function spectra.of_gain(rope, gain, error)
  local kind, found = spectra.scaling_type(rope), {}
  ---@param one ropelab.Fault
  ---@param options table
  ---@param cost number
  local function add_if_near(one, options, cost)
    local other = case.if_possible(rope.with, rope, options)
    local is_near = other and math.abs(other.amplitude / gain - 1) <= 5 * error + TABLE_BIAS
    local is_new = is_near and other.amplitude ~= rope.amplitude
    found[#found + 1] = is_new and merge(one, { cost = cost, fitted = true }) or nil
  end
  if kind then
    add_if_near(dropped(rope), { scaling = false }, 1.1)
  end
  local families = kind == "yarn" and { own_families(rope)[2] }
    or rope.base and other_families(rope, { "yarn" })
  for _, family in ipairs(families or {}) do
    for _, factor in ipairs(USUAL_FACTORS) do
      add_if_near(family.fault_at(factor), family.options(factor), 1.15 + family.cost)
    end
  end
  return found
end

return spectra
