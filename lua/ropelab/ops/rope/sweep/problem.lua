-- From a sweep's point to the case that it stands for.
local cases = require "ropelab.ops.rope.case"
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local lengths = require "ropelab.ops.rope.sweep.lengths"
local plan = require "ropelab.ops.rope.plan"
local positions = require "ropelab.ops.rope.sweep.positions"
local scenes = require "ropelab.ops.rope.scene"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local problem = {}

local WHERE = "rope_case"

local DEFAULTS = {
  batch = 1,
  seq = 1024,
  margin = 0,
  past = 0,
  heads = 32,
  kv_heads = 0,
  head_dim = 128,
  rotary = 1,
  dtype = "f32",
  layout = "bshd",
  pairing = "half",
  inplace = false,
  direction = "forward",
  source = "base",
  positions = "dense",
  lengths = "equal",
  trailing = false,
  mrope = "none",
  memory = "dense",
  table_dtype = "f32",
  count_table = false,
}

-- The parameters that a ready plan settles.
local PLANNED = { "head_dim", "rotary", "trailing", "pairing", "mrope" }
local DIRECTIONS = {
  forward = { "forward" },
  backward = { "backward" },
  both = { "forward", "backward" },
}
local DTYPES = validate.set { "f32", "f16", "bf16" }
local LAYOUTS = validate.set { "bshd", "sbhd", "bhsd", "thd" }
local NO_FREQUENCIES = { base = false, scaling = false, seq_len = false, inv_freq = false }
local POSITIONS = validate.set { "dense", "ids", "packed" }
local MEMORY_ORDERS = validate.set { "dense", "swapped", "qkv" }
local TABLE_DTYPES = validate.set { "f32", "input" }
-- The share of the pairs that follows height, and again width, as in Qwen2-VL and Qwen3-VL.
local MROPE_SHARES = { none = 0, blocks = 3 / 8, interleaved = 5 / 16 }

---@param rope ropelab.Rope
---@param values ropelab.Tensor a column for each pair
---@return ropelab.Tensor # in f32, with a column for each channel
local function per_channel(rope, values)
  local rows, count, is_half = values.shape[1], values.shape[2], rope.pairing == "half"
  local wide = create.empty(is_half and { rows, 2, count } or { rows, count, 2 })
  wide:copy(values:view(is_half and { rows, 1, count } or { rows, count, 1 }))
  return wide:view { rows, rope.rotary_dim }
end

-- Each gives the tables of a source of angles, by option name, from a plan that computes them.
---@type table<string, fun(rope: ropelab.Rope, rows: integer): table<string, ropelab.Tensor>>
local SOURCES = {
  freqs = function(rope, rows)
    local steps = create.arange(rows, { dtype = "f64" }):view { rows, 1 }
    local inv_freq = rope:inv_freq():to { device = steps.device }
    return { freqs = per_channel(rope, steps * inv_freq) }
  end,
  cos_sin = function(rope, rows)
    local cos, sin = rope:tables(rows)
    local cos_sin = create.empty { rows, 2, rope.rotary_dim / 2 }
    cos_sin:select(2, 1):copy(cos)
    cos_sin:select(2, 2):copy(sin)
    return { cos_sin = cos_sin:view { rows, rope.rotary_dim } }
  end,
  pair_tables = function(rope, rows)
    local cos, sin = rope:tables(rows)
    return { cos = cos, sin = sin }
  end,
  channel_tables = function(rope, rows)
    local cos, sin = rope:tables(rows)
    return { cos = per_channel(rope, cos), sin = per_channel(rope, sin) }
  end,
}

---@param point ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.Params # checked, with every default filled in
local function read_point(point, ready)
  validate.type(WHERE, "the point", point, "table")
  local planned = ready and { head_dim = ready.head_dim, pairing = ready.pairing } or {}
  for _, name in ipairs(ready and PLANNED or {}) do
    if point[name] ~= nil and point[name] ~= planned[name] then
      errors.raise("%s: the option rope settles %s, so a point cannot change it", WHERE, name)
    end
  end
  local p = tables.merge(DEFAULTS, ready and { layout = ready.layout } or {}, planned, point)
  for _, name in ipairs { "batch", "seq", "heads", "head_dim" } do
    validate.integer(WHERE, name, p[name], 1)
  end
  validate.integer(WHERE, "kv_heads", p.kv_heads, 0)
  validate.integer(WHERE, "margin", p.margin, 0, p.seq - 1)
  validate.integer(WHERE, "past", p.past, 0)
  for _, name in ipairs { "inplace", "trailing", "count_table" } do
    validate.flag(WHERE, name, p[name])
  end
  validate.choice(WHERE, "mrope", p.mrope, MROPE_SHARES)
  validate.choice(WHERE, "memory", p.memory, MEMORY_ORDERS)
  validate.choice(WHERE, "table_dtype", p.table_dtype, TABLE_DTYPES)
  validate.choice(WHERE, "direction", p.direction, DIRECTIONS)
  validate.choice(WHERE, "layout", p.layout, LAYOUTS)
  validate.choice(WHERE, "positions", p.positions, POSITIONS)
  validate.choice(WHERE, "source", p.source, validate.set(SOURCES, { "base" }))
  validate.choice(WHERE, "lengths", p.lengths, lengths.DISTRIBUTIONS)
  local known, canonical = pcall(dtypes.canonical, p.dtype)
  validate.choice(WHERE, "dtype", known and canonical or p.dtype, DTYPES)
  p.layout = p.positions == "packed" and "thd" or p.layout
  if p.lengths ~= "equal" and (p.layout ~= "thd" or p.positions == "ids") then
    errors.raise('%s: lengths = "%s" needs positions = "packed"', WHERE, p.lengths)
  elseif p.mrope ~= "none" and p.positions ~= "ids" then
    errors.raise('%s: mrope = "%s" needs positions = "ids"', WHERE, p.mrope)
  end
  return p
end

---@param p ropelab.Params
---@return integer
local function rotated_width(p)
  if validate.positive(WHERE, "rotary", p.rotary) > 1 then
    validate.fail(WHERE, "rotary", "a share of head_dim, at most 1", p.rotary)
  end
  -- Rounded down, but a user who writes 0.58 of 100 means 58, though the product is a hair under.
  local width = math.floor(p.head_dim * p.rotary + 1e-9)
  if width == 0 or width % 2 ~= 0 then
    local template = "%s: rotary * head_dim must be a positive even number, got %s * %d"
    errors.raise(template, WHERE, p.rotary, p.head_dim)
  end
  return width
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return ropelab.RopeCase
local function case_of(p, rope)
  local tokens, is_packed = p.seq - p.margin, p.layout == "thd"
  local kv_heads = p.kv_heads > 0 and p.kv_heads or nil
  local order = p.memory == "swapped" and p.layout:gsub("[hd]", { h = "d", d = "h" }) or nil
  return cases.read(WHERE, {
    plan = rope,
    dtype = p.dtype,
    batch = is_packed and 1 or p.batch,
    seq = is_packed and p.batch * tokens or tokens,
    heads = { p.heads, kv_heads },
    v_heads = p.memory == "qkv" and (kv_heads or (2 * p.heads)) or nil,
    x = { { order = order }, { order = order } },
    call = positions.place(p, rope),
    output = p.inplace and "inplace" or "out",
  })
end

---@class ropelab.RopeProblem: ropelab.Scene
---@field inplace boolean
---@field past integer as the point gave it; the call may have an offset all the same
---@field directions ("forward"|"backward")[]
---@field bytes number the fewest bytes that all the directions together must move

---The parameters that a point may set, each with its default.
---@param ready? ropelab.Rope a plan, which settles some of them
---@return ropelab.Params
function problem.defaults(ready)
  local defaults = tables.merge(DEFAULTS)
  if ready ~= nil then
    if not plan.is_plan(ready) then
      validate.fail(WHERE, "rope", "a plan from rl.rope or rl.rope_from_config", ready)
    end
    defaults.layout = ready.layout
    for _, name in ipairs(PLANNED) do
      defaults[name] = nil
    end
  end
  return defaults
end

---@param name string
---@return string? # the parameter that it looks like a slip for, as advice
local function likely_meant(name)
  local advice = validate.suggest(name, DEFAULTS)
  if advice:find "^did you mean" then
    return advice
  end
  for _, known in ipairs(validate.sorted_keys(DEFAULTS)) do
    if name:lower():find(known, 1, true) or #name > 2 and known:find(name, 1, true) then
      return validate.suggest(known, DEFAULTS)
    end
  end
end

---A function that wraps the case may pass on parameters of its own, so these are not errors.
---@param point ropelab.Params
---@param seen table<string, true> the unknown names so far; it gains the point's
function problem.warn_of_slips(point, seen)
  for _, name in ipairs(validate.sorted_keys(point)) do
    if DEFAULTS[name] == nil and not seen[name] then
      seen[name] = true
      local advice = likely_meant(tostring(name))
      if advice then
        errors.warn('%s ignores the parameter "%s"; %s', WHERE, name, advice)
      end
    end
  end
end

---@param p ropelab.Params
---@return ropelab.Rope # one that computes its angles
local function new_plan(p)
  local width = rotated_width(p)
  local options = { head_dim = p.head_dim, layout = p.layout, pairing = p.pairing }
  options.rotary_dim, options.rotary_offset = width, p.trailing and p.head_dim - width or 0
  if p.mrope ~= "none" then
    local side = math.floor(width / 2 * MROPE_SHARES[p.mrope])
    options.sections, options.section_order = { width / 2 - 2 * side, side, side }, p.mrope
  end
  return plan.new(options)
end

---@param p ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.Rope
---@return number table_bytes of the rows that a call can read, each once
local function plan_of(p, ready)
  local rope = ready and ready:with { layout = p.layout } or new_plan(p)
  if p.source == "base" then
    return rope, 0
  end
  local tokens = p.batch * (p.seq - p.margin)
  local _, longest = lengths.boundaries(p.lengths, p.batch, tokens)
  local rows = p.past + math.max(p.seq, longest)
  local dtype, row_bytes = p.table_dtype == "input" and p.dtype or "f32", 0
  -- Cosines and sines already hold the amplitude; angles cannot.
  local changes =
    tables.merge(NO_FREQUENCIES, { amplitude = p.source == "freqs" and rope.amplitude })
  for name, values in pairs(SOURCES[p.source](rope, positions.rows(p))) do
    changes[name] = values:to { dtype = dtype }
    row_bytes = row_bytes + values.shape[2] * dtypes.size(dtype)
  end
  return rope:with(changes),
    row_bytes * (p.positions == "ids" and math.min(rows, tokens) or longest)
end

---@param point ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.RopeProblem
function problem.read(point, ready)
  local p = read_point(point, ready)
  local rope, table_bytes = plan_of(p, ready)
  local directions, width = DIRECTIONS[p.direction], p.inplace and rope.rotary_dim or p.head_dim
  local vectors = p.batch * (p.seq - p.margin) * (p.heads + p.kv_heads)
  return tables.merge(scenes.build(case_of(p, rope), device.default()), {
    inplace = p.inplace,
    past = p.past,
    directions = directions,
    bytes = #directions
      * (2 * vectors * width * dtypes.size(p.dtype) + (p.count_table and table_bytes or 0)),
  })
end

return problem
