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

---What the pair (u, v) becomes at positions 0 to n - 1, in f64.
---@param bare ropelab.Rope in layout thd, with no channels that pass through
---@param n integer
---@param device? string
---@param u number
---@param v number
---@return ropelab.Tensor, ropelab.Tensor
local function rotate(bare, n, device, u, v)
  local firsts, seconds = plan.channels(bare)
  local values = {}
  for i, channel in ipairs(firsts) do
    values[channel + 1], values[seconds[i] + 1] = u, v
  end
  local row = create.tensor({ values }, { dtype = "f64", device = device })
  local rotated = bare:reference(row:expand { n, 1, bare.rotary_dim }):select(2, 1)
  ---@param channels integer[]
  ---@return ropelab.Tensor
  local function pick(channels)
    return rotated:index_select(2, create.tensor(channels, { dtype = "i64", device = device }))
  end
  return pick(firsts), pick(seconds)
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
  if plan.has_head_angles(self) then
    errors.raise("%s: each head has its own frequencies, so no one table can serve them", WHERE)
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
