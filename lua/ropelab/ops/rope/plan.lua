-- A RoPE plan: making one, and its fields.
local create = require "ropelab.tensor.create"
local describe = require "ropelab.ops.rope.describe"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local merge = require("ropelab.base.tables").merge
local scaling = require "ropelab.ops.rope.scaling"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@alias ropelab.Pairing "half"|"interleaved"|"section_half"

---@class ropelab.RopeOptions
---@field head_dim integer
---@field rotary_dim? integer the width of the rotated slice; head_dim by default
---@field rotary_offset? integer channels before the slice
---@field pairing? ropelab.Pairing
---@field layout? "bshd"|"sbhd"|"bhsd"|"thd"
---@field base? number 10000 by default
---@field scaling? table Hugging Face's keys, such as { type = "linear", factor = 4 }
---@field seq_len? integer the length for which dynamic and longrope choose frequencies
---@field inv_freq? ropelab.Tensor|table [r/2], or a matrix [axes, r/2] or [axes, heads, r/2]
---@field freqs? ropelab.Tensor a table of angles, [S, r] or [S, 1, 1, r]
---@field cos? ropelab.Tensor [S, r/2], [S, r], or the same for each token
---@field sin? ropelab.Tensor
---@field cos_sin? ropelab.Tensor [S, r]: cosines, then sines
---@field angles? "exact"|"f32" f32 rounds position times frequency, as PyTorch models do
---@field amplitude? number from the scaling by default, else 1
---@field sections? integer[] the pairs that follow each of 1 to 4 axes
---@field section_order? "blocks"|"interleaved"
---@field section_freqs? "shared"|"restart" with restart, each section has its own ladder
---@field xpos? { scale_base: number?, center: number? } 512 and 0 by default

---An immutable description of a rotary position embedding.
---@class ropelab.Rope
---@field head_dim integer
---@field rotary_dim integer
---@field rotary_offset integer
---@field pairing ropelab.Pairing
---@field layout "bshd"|"sbhd"|"bhsd"|"thd"
---@field amplitude number
---@field angles "exact"|"f32"
---@field base? number absent with tables or inv_freq
---@field scaling? table a fresh copy at each reading, as are `sections` and `xpos`
---@field sections? integer[]
---@field section_order? "blocks"|"interleaved" absent without `sections`
---@field section_freqs? "shared"|"restart" likewise
---@field xpos? { scale_base: number, center: number }
---@field axes integer the coordinates of one token
local Rope = {}

---@class ropelab.PlanState
---@field native any the rl_rope
---@field fields table what the plan shows as its fields
---@field options ropelab.RopeOptions a private copy of what it was made from
---@field prepared ropelab.States
---@field of_key? ropelab.Rope see plan.for_tensor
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
  "section_freqs",
  "xpos",
})

local CHOICES = {
  pairing = {
    half = C.RL_PAIRING_HALF,
    interleaved = C.RL_PAIRING_INTERLEAVED,
    section_half = C.RL_PAIRING_SECTION_HALF,
  },
  layout = {
    bshd = C.RL_LAYOUT_BSHD,
    sbhd = C.RL_LAYOUT_SBHD,
    bhsd = C.RL_LAYOUT_BHSD,
    thd = C.RL_LAYOUT_THD,
  },
  angles = { exact = C.RL_ANGLES_EXACT, f32 = C.RL_ANGLES_F32 },
  section_order = { blocks = C.RL_SECTIONS_BLOCKS, interleaved = C.RL_SECTIONS_INTERLEAVED },
  section_freqs = { shared = C.RL_SECTION_FREQS_SHARED, restart = C.RL_SECTION_FREQS_RESTART },
}

local LEAST = { rotary_dim = 2, rotary_offset = 0, seq_len = 1 }
local XPOS = { scale_base = 512, center = 0 }

---@param where string
---@param out any
---@param options ropelab.RopeOptions
local function read_sections(where, out, options)
  local sections = options.sections
  if sections == nil then
    local key = options.section_order and "section_order"
      or options.section_freqs and "section_freqs"
    if key then
      errors.raise("%s: %s needs sections", where, key)
    end
    return
  end
  if not validate.is_list(sections) or #sections < 1 or #sections > C.RL_ROPE_MAX_AXES then
    validate.fail_list(where, "sections", "a list of 1 to 4 counts of pairs", sections)
  end
  for i, count in ipairs(sections) do
    validate.integer(where, "sections[" .. i .. "]", count, 0)
  end
  out.sections = { sections[1], sections[2] or 0, sections[3] or 0 }
  out.fourth_section, out.section_count = sections[4] or 0, #sections
end

---@param where string
---@param xpos any
---@return { scale_base: number, center: number }
local function read_xpos(where, xpos)
  validate.options(where .. ": xpos", validate.type(where, "xpos", xpos, "table"), XPOS)
  local read = merge(XPOS, xpos)
  validate.number(where, "xpos.center", read.center)
  if validate.number(where, "xpos.scale_base", read.scale_base) == 0 then
    validate.fail(where, "xpos.scale_base", "a number other than 0", 0)
  end
  return read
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
    elseif key == "xpos" then
      local xpos = read_xpos(where, value)
      out.xpos_scale_base, out.xpos_center = xpos.scale_base, xpos.center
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
  options = scaling.lift(where, validate.options(where, options, plan.OPTIONS))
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
    section_freqs = options.sections and (options.section_freqs or "shared"),
    xpos = options.xpos and merge(XPOS, options.xpos),
    axes = C.rl_rope_axis_count(native),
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
  changes = validate.options(where, changes, plan.OPTIONS)
  for key, value in pairs(scaling.lift(where, changes, self.head_dim)) do
    options[key] = value or nil
  end
  return plan.make(where, options)
end

---The plan that rotates tensor 1 or 2 of { q, k } when it comes alone. Only xPos tells them apart.
---@param rope ropelab.Rope
---@param index integer
---@return ropelab.Rope
function plan.for_tensor(rope, index)
  local state = plan.state("rope", rope)
  local xpos = state.fields.xpos
  if index == 1 or not xpos then
    return rope
  end
  state.of_key = state.of_key or rope:with { xpos = merge(xpos, { scale_base = -xpos.scale_base }) }
  return state.of_key
end

---The shape of the frequencies, as given or as computed.
---@param rope ropelab.Rope
---@return integer[]
local function frequency_shape(rope)
  local given, shape = plan.state("rope", rope).options.inv_freq, {}
  if given and handle.is_tensor(given) then
    return given.shape
  end
  while type(given) == "table" do
    shape[#shape + 1], given = #given, given[1]
  end
  return shape[1] and shape or { rope.rotary_dim / 2 }
end

---Whether `inv_freq` is a matrix.
---@param rope ropelab.Rope
---@return boolean
function plan.has_matrix(rope)
  return #frequency_shape(rope) > 1
end

---Whether each head has frequencies of its own, so that a call needs all the heads.
---@param rope ropelab.Rope
---@return boolean
function plan.has_head_angles(rope)
  local shape = frequency_shape(rope)
  return #shape == 3 and shape[2] > 1
end

---The first and the second channel of each pair, counted from 0 within the slice.
---@param rope ropelab.Rope
---@return integer[], integer[]
function plan.channels(rope)
  local u, v, interleaved = {}, {}, rope.pairing == "interleaved"
  local runs = rope.pairing == "section_half" and rope.sections or { rope.rotary_dim / 2 }
  for _, count in ipairs(runs) do
    local first = #u
    for pair = first, first + count - 1 do
      u[pair + 1] = interleaved and 2 * pair or first + pair
      v[pair + 1] = u[pair + 1] + (interleaved and 1 or count)
    end
  end
  return u, v
end

---The frequency of each pair, after scaling, or the matrix that was given; as an f64 tensor.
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
  local host = create.empty(frequency_shape(self), { dtype = "f64", device = "cpu" })
  ffi.copy(handle.of(where, "inv_freq", host).data, frequencies, host:nbytes())
  return create.empty(host.shape, { dtype = "f64", device = options.device }):copy(host)
end

---@param rope any
---@param key any
---@return any
function metatable.__index(rope, key)
  if key == "scaling" or key == "sections" then
    return snapshot(rope._state.options[key])
  elseif key == "xpos" then
    return snapshot(rope._state.fields.xpos)
  end
  return Rope[key] or rope._state.fields[key]
end

---@param key any
function metatable.__newindex(_, key)
  errors.raise("rope: a plan cannot change; rope:with { %s = ... } makes another", tostring(key))
end

---@param rope ropelab.Rope
---@return string
function metatable.__tostring(rope)
  local state = plan.state("rope", rope)
  return describe(rope, state.options, frequency_shape(rope), state.notes)
end

return plan
