-- A RoPE plan: making one, its fields, and how it prints.
local create = require "ropelab.tensor.create"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local format = require "ropelab.tensor.format"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local merge = require("ropelab.base.tables").merge
local scaling = require "ropelab.ops.rope.scaling"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.RopeOptions
---@field head_dim integer
---@field rotary_dim? integer the width of the rotated slice; head_dim by default
---@field rotary_offset? integer channels before the slice
---@field pairing? "half"|"interleaved"
---@field layout? "bshd"|"sbhd"|"bhsd"|"thd"
---@field base? number 10000 by default
---@field scaling? table Hugging Face's keys, such as { type = "linear", factor = 4 }
---@field seq_len? integer the length for which dynamic and longrope choose frequencies
---@field inv_freq? ropelab.Tensor|number[] the frequencies themselves
---@field freqs? ropelab.Tensor a table of angles, [S, r] or [S, 1, 1, r]
---@field cos? ropelab.Tensor [S, r/2], [S, r], or the same for each token
---@field sin? ropelab.Tensor
---@field cos_sin? ropelab.Tensor [S, r]: cosines, then sines
---@field angles? "exact"|"f32" f32 rounds position times frequency, as PyTorch models do
---@field amplitude? number from the scaling by default, else 1
---@field sections? integer[] M-RoPE: the pairs that follow time, height and width
---@field section_order? "blocks"|"interleaved"

---An immutable description of a rotary position embedding.
---@class ropelab.Rope
---@field head_dim integer
---@field rotary_dim integer
---@field rotary_offset integer
---@field pairing "half"|"interleaved"
---@field layout "bshd"|"sbhd"|"bhsd"|"thd"
---@field amplitude number
---@field angles "exact"|"f32"
---@field base? number absent with tables or inv_freq
---@field scaling? table a fresh copy at each reading, as is `sections`
---@field sections? integer[]
---@field section_order? "blocks"|"interleaved" absent without `sections`
local Rope = {}

---@class ropelab.PlanState
---@field native any the rl_rope
---@field fields table what the plan shows as its fields
---@field options ropelab.RopeOptions a private copy of what it was made from
---@field prepared ropelab.States
---@field notes string[] more lines to print

local plan = { methods = Rope }

local metatable = { __name = "rope", __methods = Rope }

local TABLES = { "freqs", "cos", "sin", "cos_sin" }
local IS_TABLE = validate.set(TABLES)

plan.OPTIONS = validate.set(TABLES, {
  "head_dim",
  "rotary_dim",
  "rotary_offset",
  "pairing",
  "layout",
  "base",
  "scaling",
  "seq_len",
  "inv_freq",
  "angles",
  "amplitude",
  "sections",
  "section_order",
})

local CHOICES = {
  pairing = { half = C.RL_PAIRING_HALF, interleaved = C.RL_PAIRING_INTERLEAVED },
  layout = {
    bshd = C.RL_LAYOUT_BSHD,
    sbhd = C.RL_LAYOUT_SBHD,
    bhsd = C.RL_LAYOUT_BHSD,
    thd = C.RL_LAYOUT_THD,
  },
  angles = { exact = C.RL_ANGLES_EXACT, f32 = C.RL_ANGLES_F32 },
  section_order = { blocks = C.RL_SECTIONS_BLOCKS, interleaved = C.RL_SECTIONS_INTERLEAVED },
}

local LEAST = { rotary_dim = 2, rotary_offset = 0, seq_len = 1 }

---@param where string
---@param out any
---@param options ropelab.RopeOptions
local function read_sections(where, out, options)
  local sections = options.sections
  if sections == nil then
    if options.section_order then
      errors.raise("%s: section_order needs sections", where)
    end
    return
  end
  if not validate.is_list(sections) or #sections ~= 3 then
    validate.fail(where, "sections", "a list of three counts of pairs", sections)
  end
  for i, count in ipairs(sections) do
    out.sections[i - 1] = validate.integer(where, "sections[" .. i .. "]", count, 0)
  end
  if sections[1] + sections[2] + sections[3] == 0 then
    errors.raise("%s: sections must add up to the pairs of rotary_dim, got 0", where)
  end
end

---@param where string
---@param options ropelab.RopeOptions
---@param held ropelab.Tensor[] gets the tensors that the C options point to
---@return any # an rl_rope_options
local function to_native(where, options, held)
  ---@param name string
  ---@param values any
  ---@return any
  local function per_pair(name, values)
    if validate.is_list(values) then
      values = create.from_lists(where, name, values, C.RL_F64, C.RL_CPU)
      held[#held + 1] = values
    end
    return handle.of(where, name, values)
  end

  ---@type any
  local out = ffi.new "rl_rope_options"
  out.head_dim = validate.integer(where, "head_dim", options.head_dim, 2)
  for _, key in ipairs(validate.sorted_keys(options)) do
    local value = options[key]
    if LEAST[key] then
      out[key] = validate.integer(where, key, value, LEAST[key])
    elseif CHOICES[key] then
      out[key] = validate.choice(where, key, value, CHOICES[key])
    elseif key == "base" or key == "amplitude" then
      out[key] = validate.positive(where, key, value)
    elseif key == "inv_freq" then
      out.inv_freq = per_pair(key, value)
    elseif key == "scaling" then
      scaling.read(where, out.scaling, value, per_pair)
    elseif key ~= "head_dim" and key ~= "sections" then
      out[key] = handle.of(where, key, value)
    end
  end
  read_sections(where, out, options)
  return out
end

---A copy that later changes by the caller, or a `free`, cannot reach. As in C, only the tables of
---angles share their memory.
---@param value any
---@param name? any its key
---@return any
local function snapshot(value, name)
  if handle.is_tensor(value) then
    return IS_TABLE[name] and value:to {} or value:clone()
  elseif type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[key] = snapshot(inner, key)
  end
  return copy
end

---@param where string
---@param options any
---@param notes? string[] lines to print below the plan
---@return ropelab.Rope
function plan.make(where, options, notes)
  options = validate.options(where, options, plan.OPTIONS)
  local held, made = {}, ffi.new "rl_rope *[1]"
  memory.call(where, C.rl_rope_create, made, to_native(where, options, held))
  for _, tensor in ipairs(held) do
    tensor:free()
  end
  local native = ffi.gc(made[0], C.rl_rope_destroy)
  local has_base = not (options.inv_freq or options.freqs or options.cos or options.cos_sin)
  local fields = {
    head_dim = options.head_dim,
    rotary_dim = options.rotary_dim or options.head_dim,
    rotary_offset = options.rotary_offset or 0,
    pairing = options.pairing or "half",
    layout = options.layout or "bshd",
    angles = options.angles or "exact",
    amplitude = C.rl_rope_amplitude(native),
    base = has_base and (options.base or 10000) or nil,
    section_order = options.sections and (options.section_order or "blocks"),
  }
  local state = {
    native = native,
    fields = fields,
    options = snapshot(options),
    notes = notes or {},
    prepared = {},
  }
  return setmetatable({ _state = state }, metatable)
end

---Makes a plan: the slice that rotates, how it pairs, the layout, and where angles come from.
---@param options ropelab.RopeOptions
---@return ropelab.Rope
function plan.new(options)
  return plan.make("rl.rope", options)
end

---The private side of an argument that must be a plan.
---@param where string
---@param rope any
---@return ropelab.PlanState
function plan.state(where, rope)
  if getmetatable(rope) ~= metatable then
    validate.fail(where, "the plan", "one from rl.rope (call methods with a colon)", rope)
  end
  return rope._state
end

---New handles on the tables that a plan reads, by option; nil if it computes its angles.
---@param rope ropelab.Rope
---@return table<string, ropelab.Tensor>?
function plan.tables(rope)
  local options, found = plan.state("rope", rope).options, {}
  for _, name in ipairs(TABLES) do
    found[name] = options[name] and options[name]:to {}
  end
  return next(found) and found or nil
end

---Whether a value is a plan.
---@param value any
---@return boolean
function plan.is_plan(value)
  return getmetatable(value) == metatable
end

---A plan like this one, but for some options. `false` removes an option.
---@param changes table
---@return ropelab.Rope
function Rope:with(changes)
  local where = "rope:with"
  local options = merge(plan.state(where, self).options)
  for key, value in pairs(validate.options(where, changes, plan.OPTIONS)) do
    options[key] = value or nil
  end
  return plan.make(where, options)
end

---The frequency of each pair, after scaling, as an f64 tensor.
---@param options? { device: string? }
---@return ropelab.Tensor
function Rope:inv_freq(options)
  local where = "rope:inv_freq"
  local frequencies = C.rl_rope_inv_freq(plan.state(where, self).native)
  options = validate.options(where, options, { device = true })
  if frequencies == nil then
    errors.raise("%s: this plan reads tables, so it has no frequencies", where)
  end
  ---@cast frequencies -nil
  local values = {}
  for i = 1, self.rotary_dim / 2 do
    values[i] = frequencies[i - 1]
  end
  return create.tensor(values, { dtype = "f64", device = options.device })
end

---@param rope any
---@param key any
---@return any
function metatable.__index(rope, key)
  if key == "scaling" or key == "sections" then
    return snapshot(rope._state.options[key])
  end
  return Rope[key] or rope._state.fields[key]
end

---@param key any
function metatable.__newindex(_, key)
  errors.raise("rope: a plan cannot change; rope:with { %s = ... } makes another", tostring(key))
end

---@param settings table
---@return string
local function show_scaling(settings)
  local parts = { settings.rope_type or settings.type }
  for _, key in ipairs(validate.sorted_keys(settings)) do
    local value = settings[key]
    if key ~= "type" and key ~= "rope_type" then
      parts[#parts + 1] = key
        .. " "
        .. (type(value) == "table" and "(for each pair)" or tostring(value))
    end
  end
  return table.concat(parts, ", ")
end

---@param rope ropelab.Rope
---@return string
function metatable.__tostring(rope)
  local state = plan.state("rope", rope)
  local options, lines = state.options, {}
  ---@param label string
  ---@param value any
  local function add(label, value)
    lines[#lines + 1] = value and ("  %-10s %s"):format(label, value) or nil
  end
  local first, last = rope.rotary_offset + 1, rope.rotary_offset + rope.rotary_dim
  lines[1] = ("rope: channels %d to %d of %d, %s pairing, layout %s"):format(
    first,
    last,
    rope.head_dim,
    rope.pairing,
    rope.layout
  )
  add("base", rope.base)
  add("inv_freq", options.inv_freq and "as given")
  for _, name in ipairs(TABLES) do
    add(name, options[name] and format.heading(options[name]))
  end
  add("scaling", options.scaling and show_scaling(options.scaling))
  add("seq_len", options.seq_len)
  add("angles", options.angles)
  add("amplitude", rope.amplitude ~= 1 and ("%.7g"):format(rope.amplitude))
  add("sections", rope.sections and handle.show_list(rope.sections) .. ", " .. rope.section_order)
  for _, note in ipairs(state.notes) do
    lines[#lines + 1] = "  " .. note
  end
  return table.concat(lines, "\n")
end

return plan
