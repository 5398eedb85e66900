-- Reductions and running sums, all in f64.
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.Tensor
local Tensor = handle.methods

local OPTIONS = validate.set { "keep" }

local USAGE = "give several dimensions as a list, and keep them with { keep = true }"

---@param where string
---@param op integer
---@param tensor ropelab.Tensor
---@param dims any
---@param options any
---@param ... any
---@return any result
---@return integer count of the elements behind each value
local function reduce(where, op, tensor, dims, options, ...)
  local view = handle.of(where, "self", tensor)
  if type(options) ~= "table" then
    validate.no_more(where, USAGE, options)
  end
  validate.no_more(where, USAGE, ...)
  if type(dims) == "table" and not getmetatable(dims) and not validate.is_list(dims) then
    errors.raise("%s: options go after the dimensions, as in (-1, { keep = true })", where)
  end
  local keep = validate.flag(where, "keep", validate.options(where, options, OPTIONS).keep)
  local folded = {}
  for _, dim in ipairs(validate.is_list(dims) and dims or { dims }) do
    folded[handle.dim(where, "dim", view, dim) + 1] = true
  end
  local shape, kept, count = tensor.shape, {}, 1
  for dim, size in ipairs(shape) do
    if dims == nil or folded[dim] then
      shape[dim], count = 1, count * size
    else
      kept[#kept + 1] = size
    end
  end
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local out = handle.allocate(where, ndim, sizes, C.RL_F64, view.device)
  memory.call(where, C.rl_tensor_reduce, handle.of(where, "self", out), op, view)
  if keep then
    return out, count
  end
  local result = out:view(kept)
  out:free()
  if dims ~= nil then
    return result, count
  end
  local number = result:get()
  result:free()
  return number, count
end

---Adds the elements in f64. Over given dimensions, the answer is an f64 tensor without them, or
---with a size of 1 in their place under `keep`.
---@param dims? integer|integer[]
---@param options? { keep: boolean? }
---@return any # a number, without `dims` or `keep`
function Tensor:sum(dims, options, ...)
  return (reduce("tensor:sum", C.RL_OP_ADD, self, dims, options, ...))
end

---The mean of the elements, or NaN if there are none. Over given dimensions, as in `sum`.
---@param dims? integer|integer[]
---@param options? { keep: boolean? }
---@return any # a number, without `dims` or `keep`
function Tensor:mean(dims, options, ...)
  local total, count = reduce("tensor:mean", C.RL_OP_ADD, self, dims, options, ...)
  local mean = total / count
  if handle.is_tensor(total) then
    total:free()
  end
  return mean
end

---The largest element, or NaN if there is one. Over given dimensions, as in `sum`.
---@param dims? integer|integer[]
---@param options? { keep: boolean? }
---@return any # a number, without `dims` or `keep`
function Tensor:max(dims, options, ...)
  return (reduce("tensor:max", C.RL_OP_MAX, self, dims, options, ...))
end

---The smallest element, or NaN if there is one. Over given dimensions, as in `sum`.
---@param dims? integer|integer[]
---@param options? { keep: boolean? }
---@return any # a number, without `dims` or `keep`
function Tensor:min(dims, options, ...)
  return (reduce("tensor:min", C.RL_OP_MIN, self, dims, options, ...))
end

---The running sums along a dimension, in f64: each is that of its element and all before it.
---@param dim integer
---@return ropelab.Tensor
function Tensor:cumsum(dim, ...)
  local where = "tensor:cumsum"
  local view = handle.of(where, "self", self)
  validate.no_more(where, "it takes one dimension", ...)
  dim = handle.dim(where, "dim", view, dim) + 1
  local ndim, sizes = handle.sizes(where, "shape", self.shape)
  local out = handle.allocate(where, ndim, sizes, C.RL_F64, view.device):copy(self)
  -- Each pass doubles how many terms an element holds.
  local length, held = self.shape[dim], 1
  while held < length do
    local early, late = out:narrow(dim, 1, length - held), out:narrow(dim, held + 1, length - held)
    local total = early + late
    storage.free { early, late:copy(total), total }
    held = 2 * held
  end
  return out
end
