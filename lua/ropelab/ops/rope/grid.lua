-- Grids: from a call's `grid` to C's rl_rope_grid, and made-up ones for tests and sweeps.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---Token `prefix` + t has the row-major index of t in `shape`. Its coordinate on axis a is
---start[a] + step[a] * (that index along dimension axes[a]). Other tokens keep their bits.
---@class ropelab.Grid
---@field shape integer[]
---@field axes? integer[] for each of the plan's axes, a dimension of `shape`; 1, 2, ... by default
---@field start? number[] 0 on each axis by default
---@field step? number[] 1 on each axis by default
---@field prefix? integer tokens before the grid

local grids = {}

local KEYS = validate.set { "shape", "axes", "start", "step", "prefix" }
local FOR_EACH_AXIS = { "axes", "start", "step" }

---@type any
local native = ffi.new "rl_rope_grid"

---@param where string
---@param grid any
---@param axis_count integer
local function require_lists(where, grid, axis_count)
  if validate.type(where, "grid", grid, "table")[1] ~= nil then
    errors.raise("%s: a grid's sizes go under a name, as in grid = { shape = { 2, 3 } }", where)
  end
  validate.options(where .. ": grid", grid, KEYS)
  local shape = grid.shape
  if not validate.is_list(shape) or #shape < 1 or #shape > C.RL_ROPE_MAX_AXES then
    validate.fail_list(where, "grid.shape", "a list of 1 to 4 sizes", shape)
  end
  for _, key in ipairs(FOR_EACH_AXIS) do
    local list = grid[key]
    if list ~= nil and not (validate.is_list(list) and #list == axis_count) then
      local expected = ("a list with an entry for each of the plan's %d axes"):format(axis_count)
      validate.fail_list(where, "grid." .. key, expected, list)
    end
  end
  if not grid.axes and #shape ~= axis_count then
    local template = "%s: grid.shape has %d dimensions, but the plan's axes number %d; give the "
      .. "plan sections to match, or say in grid.axes which dimension each axis follows"
    errors.raise(template, where, #shape, axis_count)
  end
end

---@param where string
---@param grid any
---@param axis_count integer
---@return any # the rl_rope_grid, valid until the next is read
function grids.read(where, grid, axis_count)
  require_lists(where, grid, axis_count)
  local dims, axes, start, step = #grid.shape, grid.axes, grid.start, grid.step
  native.ndim = dims
  native.prefix = grid.prefix == nil and 0 or validate.integer(where, "grid.prefix", grid.prefix, 0)
  for dim = 1, dims do
    native.shape[dim - 1] = validate.integer(where, "each size of grid.shape", grid.shape[dim], 0)
  end
  for a = 1, axis_count do
    local dim = axes and validate.integer(where, "each of grid.axes", axes[a], 1, dims) or a
    native.axes[a - 1] = dim - 1
    native.start[a - 1] = start and validate.number(where, "each of grid.start", start[a]) or 0
    native.step[a - 1] = step and validate.number(where, "each of grid.step", step[a]) or 1
  end
  return native
end

---A grid that has been read, with its defaults filled in.
---@param read any an rl_rope_grid
---@param axis_count integer
---@return ropelab.Grid
function grids.in_full(read, axis_count)
  local grid = { shape = {}, axes = {}, start = {}, step = {}, prefix = tonumber(read.prefix) }
  for dim = 1, read.ndim do
    grid.shape[dim] = tonumber(read.shape[dim - 1])
  end
  for a = 1, axis_count do
    grid.axes[a], grid.start[a], grid.step[a] =
      read.axes[a - 1] + 1, read.start[a - 1], read.step[a - 1]
  end
  return grid
end

---The shape with this many tokens whose sizes are as nearly equal as its factors allow.
---@param tokens integer
---@param dims integer
---@return integer[]
function grids.factor(tokens, dims)
  local shape = {}
  for dim = 1, dims do
    local size = math.floor(tokens ^ (1 / (dims + 1 - dim)) + 1e-9)
    while tokens % size ~= 0 do
      size = size - 1
    end
    shape[dim], tokens = size, tokens / size
  end
  return shape
end

---Equal sections, with what is left over in the first, as Wan has them.
---@param pair_count integer
---@param axis_count integer
---@return integer[]
function grids.even_sections(pair_count, axis_count)
  local each = math.floor(pair_count / axis_count)
  local counts = { pair_count - (axis_count - 1) * each }
  for a = 2, axis_count do
    counts[a] = each
  end
  return counts
end

return grids
