-- The plan that a sweep's point stands for, with its tables or its matrix.
local create = require "ropelab.tensor.create"
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local grids = require "ropelab.ops.rope.grid"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local positions = require "ropelab.ops.rope.sweep.positions"
local validate = require "ropelab.base.validate"

local plans = {}

local WHERE = "rope_case"
local NO_FREQUENCIES =
  { base = false, scaling = false, seq_len = false, inv_freq = false, section_freqs = false }
local MATRICES = validate.set { "matrix", "head_matrix" }
local MAX_AXES, XPOS_SCALE_BASE = 4, 512

-- The share of the pairs that follows height, and again width, as in Qwen2-VL and Qwen3-VL.
plans.MROPE_SHARES = { none = 0, blocks = 3 / 8, interleaved = 5 / 16 }

---@param rope ropelab.Rope
---@param values ropelab.Tensor a column for each pair
---@return ropelab.Tensor # in f32, with a column for each channel
local function per_channel(rope, values)
  local firsts, seconds = plan.channels(rope)
  local pair_of = {}
  for i, channel in ipairs(firsts) do
    pair_of[channel + 1], pair_of[seconds[i] + 1] = i - 1, i - 1
  end
  local columns = create.tensor(pair_of, { dtype = "i64", device = values.device })
  return values:to({ dtype = "f32" }):index_select(2, columns)
end

-- Each gives the tables of a source of angles, by option name, from a plan that computes them.
---@type table<string, fun(rope: ropelab.Rope, rows: integer): table<string, ropelab.Tensor>>
local TABLES = {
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

plans.SOURCES = validate.set(TABLES, MATRICES, { "base" })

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
---@param pair_count integer
---@return integer[]?
local function sections_of(p, pair_count)
  if p.mrope ~= "none" then
    local side = math.floor(pair_count * plans.MROPE_SHARES[p.mrope])
    return { pair_count - 2 * side, side, side }
  elseif type(p.sections) == "table" then
    return p.sections
  end
  local count = validate.integer(WHERE, "sections, unless it is a list,", p.sections, 0, MAX_AXES)
  return count > 0 and grids.even_sections(pair_count, count) or nil
end

---@param p ropelab.Params
---@return ropelab.Rope # one that computes its angles
local function new_plan(p)
  local width = rotated_width(p)
  local options = { head_dim = p.head_dim, layout = p.layout, pairing = p.pairing }
  options.rotary_dim, options.rotary_offset = width, p.trailing and p.head_dim - width or 0
  options.sections = sections_of(p, width / 2)
  options.section_order = p.mrope ~= "none" and p.mrope or nil
  options.section_freqs = p.section_freqs ~= "shared" and p.section_freqs or nil
  if p.xpos then -- the gains stay within f16, however long the sequence
    local reach = positions.rows(p)
    options.xpos =
      { scale_base = math.max(XPOS_SCALE_BASE, reach / 4), center = math.floor(reach / 2) }
  end
  return plan.new(options)
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return ropelab.Rope # in which every pair follows every axis
local function with_matrix(p, rope)
  local shape = { rope.axes, rope.rotary_dim / 2 }
  if p.source == "head_matrix" then
    table.insert(shape, 2, p.heads)
  end
  local matrix = create.rand(shape, { dtype = "f64", device = "cpu", seed = 1 })
  return rope:with(
    merge(NO_FREQUENCIES, { inv_freq = matrix, sections = false, section_order = false })
  )
end

---@param p ropelab.Params
---@param ready? ropelab.Rope
---@return ropelab.Rope
---@return number table_bytes of the rows that a call can read, each once
function plans.of_point(p, ready)
  local rope = ready and ready:with { layout = p.layout } or new_plan(p)
  if p.source == "base" then
    return rope, 0
  elseif MATRICES[p.source] then
    return with_matrix(p, rope), 0
  elseif plan.has_matrix(rope) then
    errors.raise('%s: source = "%s" cannot stand for a matrix of frequencies', WHERE, p.source)
  end
  local dtype, row_bytes = p.table_dtype == "input" and p.dtype or "f32", 0
  -- Cosines and sines already hold the amplitude; angles cannot.
  local changes = merge(NO_FREQUENCIES, { amplitude = p.source == "freqs" and rope.amplitude })
  local unscaled = rope.xpos and rope:with { xpos = false } or rope
  for name, values in pairs(TABLES[p.source](unscaled, positions.rows(p))) do
    changes[name] = values:to { dtype = dtype }
    row_bytes = row_bytes + values.shape[2] * dtypes.size(dtype)
  end
  return rope:with(changes), row_bytes * positions.rows_read(p, rope)
end

return plans
