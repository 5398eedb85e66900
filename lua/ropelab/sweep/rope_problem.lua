-- The RoPE problem that a point describes: its plan, shapes and positions.
local dtypes = require "ropelab.dtype"
local errors = require "ropelab.errors"
local lengths = require "ropelab.sweep.lengths"
local params = require "ropelab.sweep.params"
local create = require "ropelab.tensor.create"
local new_rope = require("ropelab.rope").new
local plan = require "ropelab.rope.plan"
local validate = require "ropelab.validate"

local problem = {}

local WHERE = "rope_case"

problem.DEFAULTS = {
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
}

local DIRECTIONS = {
  forward = { "forward" },
  backward = { "backward" },
  both = { "forward", "backward" },
}
local DTYPES = validate.set { "f32", "f16", "bf16" }
local LAYOUTS = validate.set { "bshd", "sbhd", "bhsd", "thd" }
local NO_FREQUENCIES = { base = false, scaling = false, seq_len = false, inv_freq = false }
local POSITIONS = validate.set { "dense", "ids", "packed" }

-- Each gives the plan's options for a source of angles, from a plan that computes them.
---@type table<string, fun(rope: ropelab.Rope, rows: integer): table>
local SOURCES = {
  freqs = function(rope, rows)
    local pairs_count, is_half = rope.rotary_dim / 2, rope.pairing == "half"
    local positions = create.arange(rows, { dtype = "f64" }):view { rows, 1, 1 }
    local inv_freq = rope:inv_freq():to { device = positions.device }
    local freqs = create.empty(is_half and { rows, 2, pairs_count } or { rows, pairs_count, 2 })
    freqs:copy(
      positions * inv_freq:view(is_half and { 1, 1, pairs_count } or { 1, pairs_count, 1 })
    )
    return { freqs = freqs:view { rows, rope.rotary_dim }, amplitude = rope.amplitude }
  end,
  cos_sin = function(rope, rows)
    local cos, sin = rope:tables(rows)
    local cos_sin = create.empty { rows, 2, rope.rotary_dim / 2 }
    cos_sin:select(2, 1):copy(cos)
    cos_sin:select(2, 2):copy(sin)
    return { cos_sin = cos_sin:view { rows, rope.rotary_dim }, amplitude = false }
  end,
}

---@param point ropelab.Params
---@param planned ropelab.Params the defaults that a ready plan brings
---@return ropelab.Params # checked, with every default filled in
local function read_point(point, planned)
  validate.type(WHERE, "the point", point, "table")
  local p = params.merge(problem.DEFAULTS, planned, point)
  for _, name in ipairs { "batch", "seq", "heads", "head_dim" } do
    validate.integer(WHERE, name, p[name], 1)
  end
  validate.integer(WHERE, "kv_heads", p.kv_heads, 0)
  validate.integer(WHERE, "margin", p.margin, 0, p.seq - 1)
  validate.integer(WHERE, "past", p.past, 0)
  validate.flag(WHERE, "inplace", p.inplace)
  validate.choice(WHERE, "direction", p.direction, DIRECTIONS)
  validate.choice(WHERE, "layout", p.layout, LAYOUTS)
  validate.choice(WHERE, "positions", p.positions, POSITIONS)
  validate.choice(WHERE, "source", p.source, validate.set(SOURCES, { "base" }))
  validate.choice(WHERE, "lengths", p.lengths, lengths.DISTRIBUTIONS)
  validate.choice(WHERE, "dtype", dtypes.name(dtypes.id(p.dtype, WHERE)), DTYPES)
  p.layout = p.positions == "packed" and "thd" or p.layout
  if p.lengths ~= "equal" and (p.layout ~= "thd" or p.positions == "ids") then
    errors.raise('%s: lengths = "%s" needs positions = "packed"', WHERE, p.lengths)
  end
  return p
end

---@param p ropelab.Params
---@return integer
local function rotated_width(p)
  if validate.positive(WHERE, "rotary", p.rotary) > 1 then
    validate.fail(WHERE, "rotary", "a share of head_dim, at most 1", p.rotary)
  end
  -- Rounded down as models do, but not because 0.58 * 100 is a hair under 58.
  local width = math.floor(p.head_dim * p.rotary + 1e-9)
  if width == 0 or width % 2 ~= 0 then
    local template = "%s: rotary * head_dim must be a positive even number, got %s * %d"
    errors.raise(template, WHERE, p.rotary, p.head_dim)
  end
  return width
end

---@param p ropelab.Params
---@param heads integer
---@return integer[]
local function shape_of(p, heads)
  local tokens = p.seq - p.margin
  local sizes = { b = p.batch, s = tokens, t = p.batch * tokens, h = heads, d = p.head_dim }
  local shape = {}
  for letter in p.layout:gmatch "." do
    shape[#shape + 1] = sizes[letter]
  end
  return shape
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return table # the options of a call that say where its tokens are
local function placement_of(p, rope)
  local tokens, offset = p.seq - p.margin, p.past > 0 and p.past or nil
  if p.positions == "ids" then
    local shape = p.layout == "thd" and { p.batch * tokens } or { p.batch, tokens }
    if plan.state(WHERE, rope).options.sections then
      table.insert(shape, 1, 3)
    end
    return { positions = create.randint(shape, 0, p.past + p.seq, { seed = 1 }) }
  elseif p.layout == "thd" then
    local boundaries = lengths.boundaries(p.lengths, p.batch, p.batch * tokens)
    return { cu_seqlens = create.tensor(boundaries, { dtype = "i32" }), offset = offset }
  end
  return { offset = offset }
end

---@class ropelab.RopeProblem
---@field rope ropelab.Rope
---@field shapes integer[][] of Q, and of K if there is one
---@field dtype string
---@field inplace boolean
---@field placement table
---@field directions ("forward"|"backward")[]
---@field bytes number the fewest bytes of Q and K that all the directions together must move

---The parameters that a point may set.
---@param ready? ropelab.Rope a plan, which settles some of them
---@return table<string, true>
function problem.parameters(ready)
  local names = validate.set(problem.DEFAULTS)
  if ready ~= nil then
    if not pcall(plan.state, WHERE, ready) then
      validate.fail(WHERE, "rope", "a plan from rl.rope or rl.rope_from_config", ready)
    end
    names.head_dim, names.rotary, names.pairing = nil, nil, nil
  end
  return names
end

---@param p ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.Rope
local function plan_of(p, ready)
  local rope = ready and ready:with { layout = p.layout }
    or new_rope {
      head_dim = p.head_dim,
      rotary_dim = rotated_width(p),
      layout = p.layout,
      pairing = p.pairing,
    }
  if p.source == "base" then
    return rope
  end
  local _, longest = lengths.boundaries(p.lengths, p.batch, p.batch * (p.seq - p.margin))
  local rows = p.past + math.max(p.seq, longest)
  return rope:with(params.merge(NO_FREQUENCIES, SOURCES[p.source](rope, rows)))
end

---@param point ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.RopeProblem
function problem.read(point, ready)
  local p = read_point(point, ready and { head_dim = ready.head_dim, layout = ready.layout } or {})
  local rope, directions = plan_of(p, ready), DIRECTIONS[p.direction]
  local width = rope.rotary_dim
  local vectors = p.batch * (p.seq - p.margin) * (p.heads + p.kv_heads)
  return {
    rope = rope,
    shapes = { shape_of(p, p.heads), p.kv_heads > 0 and shape_of(p, p.kv_heads) or nil },
    dtype = p.dtype,
    inplace = p.inplace,
    placement = placement_of(p, rope),
    directions = directions,
    bytes = 2 * #directions * vectors * (p.inplace and width or p.head_dim) * dtypes.size(p.dtype),
  }
end

return problem
