-- rope:tables: a plan's angles, for kernels that read them from tables.
local compare = require("ropelab.check.verdict").compare
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local plan = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

---@class ropelab.Rope
local Rope = plan.methods

local WHERE = "rope:tables"
local OPTIONS = validate.set { "dtype", "device" }
-- A library may compute a table's two halves by different paths, which differ in the last place.
local ALIKE = { atol = 2 ^ -22, equal_nan = true }

---@param rope ropelab.Rope
---@param rows ropelab.Tensor dense, with a row of the slice for each position
---@return ropelab.Tensor, ropelab.Tensor # the first and the second channels of the pairs
local function split_pairs(rope, rows)
  local n, count = rows.shape[1], rope.rotary_dim / 2
  local dim = rope.pairing == "half" and 2 or 3
  local paired = rows:view(dim == 2 and { n, 2, count } or { n, count, 2 })
  return paired:select(dim, 1), paired:select(dim, 2)
end

---What the pair (u, v) becomes at positions 0 to n - 1, in f64.
---@param bare ropelab.Rope in layout thd, with no channels that pass through
---@param n integer
---@param device? string
---@param u number
---@param v number
---@return ropelab.Tensor, ropelab.Tensor
local function rotate(bare, n, device, u, v)
  local row = create.empty({ 1, bare.rotary_dim }, { dtype = "f64", device = device })
  local first, second = split_pairs(bare, row)
  first:fill(u)
  second:fill(v)
  return split_pairs(bare, (bare:reference(row:expand { n, 1, bare.rotary_dim })))
end

---Tables for kernels that read them: the cosines and sines of positions 0 to n - 1, times the
---amplitude, each [n, rotary_dim / 2] and rounded once from f64.
---@param n integer
---@param options? { dtype: string?, device: string? }
---@return ropelab.Tensor cos
---@return ropelab.Tensor sin
function Rope:tables(n, options)
  local given = plan.state(WHERE, self).options
  validate.integer(WHERE, "n", n, 0)
  options = validate.options(WHERE, options, OPTIONS)
  if dtype.is_integer(dtype.id(options.dtype == nil and "f32" or options.dtype, WHERE)) then
    validate.fail(WHERE, "dtype", "a floating one", options.dtype)
  end
  local bare = self:with { head_dim = self.rotary_dim, rotary_offset = 0, layout = "thd" }
  local source = given.freqs or given.cos or given.cos_sin
  local cos, sin = rotate(bare, n, source and source.device or options.device, 1, 0)
  if given.freqs or given.cos then
    local other_sin, other_cos = rotate(bare, n, cos.device, 0, 1)
    local differing = compare(other_cos, cos, ALIKE).mismatches
      + compare(-other_sin, sin, ALIKE).mismatches
    if differing > 0 then
      local template = "%s: the plan's table gives the two channels of a pair different angles, "
        .. "so no [n, %d] tables can describe it; are its columns in the order of %s pairing?"
      errors.raise(template, WHERE, self.rotary_dim / 2, self.pairing)
    end
  end
  local wanted = { dtype = options.dtype, device = options.device or cos.device }
  return create.empty(cos.shape, wanted):copy(cos), create.empty(sin.shape, wanted):copy(sin)
end
