-- From a sweep's point to the case that it stands for.
local cases = require "ropelab.ops.rope.case"
local device = require "ropelab.base.device"
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local lengths = require "ropelab.ops.rope.sweep.lengths"
local plan = require "ropelab.ops.rope.plan"
local plans = require "ropelab.ops.rope.sweep.plans"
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
  sections = 0,
  section_freqs = "shared",
  xpos = false,
  grid_shape = "even",
  grid_prefix = 0,
}

-- The parameters that a ready plan settles.
local PLANNED =
  { "head_dim", "rotary", "trailing", "pairing", "mrope", "sections", "section_freqs", "xpos" }
local DIRECTIONS = {
  forward = { "forward" },
  backward = { "backward" },
  both = { "forward", "backward" },
}
local DTYPES = validate.set { "f32", "f16", "bf16" }
local LAYOUTS = validate.set { "bshd", "sbhd", "bhsd", "thd" }
local POSITIONS = validate.set { "dense", "ids", "fractions", "grid", "packed" }
local MEMORY_ORDERS = validate.set { "dense", "swapped", "qkv" }
local TABLE_DTYPES = validate.set { "f32", "input" }

---@param p ropelab.Params
local function refuse_conflicts(p)
  local is_counted = p.positions == "dense" or p.positions == "packed"
  if p.lengths ~= "equal" and not (p.layout == "thd" and is_counted) then
    errors.raise('%s: lengths = "%s" needs positions = "packed"', WHERE, p.lengths)
  elseif p.mrope ~= "none" and is_counted then
    errors.raise('%s: mrope = "%s" needs positions = "ids", "fractions" or "grid"', WHERE, p.mrope)
  elseif p.mrope ~= "none" and p.sections ~= 0 then
    errors.raise("%s: mrope settles the sections, so a point cannot give both", WHERE)
  elseif p.positions ~= "grid" and (p.grid_shape ~= "even" or p.grid_prefix ~= 0) then
    errors.raise('%s: grid_shape and grid_prefix need positions = "grid"', WHERE)
  end
end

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
  validate.integer(WHERE, "grid_prefix", p.grid_prefix, 0, p.seq - p.margin - 1)
  if p.grid_shape ~= "even" and not validate.is_list(p.grid_shape) then
    validate.fail(WHERE, "grid_shape", 'a list of sizes, or "even"', p.grid_shape)
  end
  for _, name in ipairs { "inplace", "trailing", "count_table", "xpos" } do
    validate.flag(WHERE, name, p[name])
  end
  validate.choice(WHERE, "mrope", p.mrope, plans.MROPE_SHARES)
  validate.choice(WHERE, "memory", p.memory, MEMORY_ORDERS)
  validate.choice(WHERE, "table_dtype", p.table_dtype, TABLE_DTYPES)
  validate.choice(WHERE, "direction", p.direction, DIRECTIONS)
  validate.choice(WHERE, "layout", p.layout, LAYOUTS)
  validate.choice(WHERE, "positions", p.positions, POSITIONS)
  validate.choice(WHERE, "source", p.source, plans.SOURCES)
  validate.choice(WHERE, "lengths", p.lengths, lengths.DISTRIBUTIONS)
  local known, canonical = pcall(dtypes.canonical, p.dtype)
  validate.choice(WHERE, "dtype", known and canonical or p.dtype, DTYPES)
  p.layout = p.positions == "packed" and "thd" or p.layout
  refuse_conflicts(p)
  return p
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

---@param point ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.RopeProblem
function problem.read(point, ready)
  local p = read_point(point, ready)
  local rope, table_bytes = plans.of_point(p, ready)
  local case = case_of(p, rope)
  local directions, width = DIRECTIONS[p.direction], p.inplace and rope.rotary_dim or p.head_dim
  local tokens = p.inplace and case.call.grid and positions.grid_tokens(case.call.grid) or case.seq
  local vectors = case.batch * tokens * (p.heads + p.kv_heads)
  return tables.merge(scenes.build(case, device.default()), {
    inplace = p.inplace,
    past = p.past,
    directions = directions,
    bytes = #directions
      * (2 * vectors * width * dtypes.size(p.dtype) + (p.count_table and table_bytes or 0)),
  })
end

return problem
