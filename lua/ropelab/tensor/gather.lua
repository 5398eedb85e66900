-- Tensors that are put together from parts of others.
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local promotion = require "ropelab.tensor.promotion"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.Tensor
local Tensor = handle.methods

local gather = {}

---Picks along one dimension, whose place the shape of `index` takes. The indices count from 0, as
---position ids do. A bad one is an error, which on a GPU comes with the next read or `rl.sync`.
---@param dim integer
---@param index ropelab.Tensor of i32 or i64, on the same device
---@return ropelab.Tensor
function Tensor:index_select(dim, index)
  local where, apply = "tensor:index_select", handle.stand_in(index)
  if apply then
    return apply("index_select", self, dim, index)
  end
  local view = handle.of(where, "self", self)
  dim = handle.dim(where, "dim", view, dim)
  local indices, shape = handle.of(where, "index", index), self.shape
  table.remove(shape, dim + 1)
  for i, size in ipairs(index.shape) do
    table.insert(shape, dim + i, size)
  end
  if #shape > C.RL_MAX_DIMS then
    errors.raise("%s: the result would have more than %d dimensions", where, C.RL_MAX_DIMS)
  end
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local out = handle.allocate(where, ndim, sizes, view.dtype, view.device)
  memory.call(where, C.rl_tensor_index_select, handle.of(where, "self", out), view, dim, indices)
  return out
end

---Joins tensors along one dimension.
---@param tensors ropelab.Tensor[]
---@param dim? integer the last, by default
---@return ropelab.Tensor
function gather.cat(tensors, dim)
  local where = "rl.cat"
  for _, tensor in ipairs(validate.list(where, "tensors", tensors)) do
    local apply = handle.stand_in(tensor)
    if apply then
      return apply("cat", tensors, dim)
    end
  end
  local first = handle.of(where, "tensors[1]", tensors[1])
  dim = handle.dim(where, "dim", first, dim == nil and first.ndim or dim) + 1
  local shape, dtype_id, total = tensors[1].shape, first.dtype, 0
  for i, tensor in ipairs(tensors) do
    local name = "tensors[" .. i .. "]"
    dtype_id = promotion.of_dtypes(where, dtype_id, handle.of(where, name, tensor).dtype)
    shape[dim] = tensor.shape[dim] or shape[dim]
    local wanted = handle.show_list(shape) .. " on " .. tensors[1].device
    local found = handle.show_list(tensor.shape) .. " on " .. tensor.device
    if found ~= wanted then
      errors.raise("%s: %s must have shape %s, got %s", where, name, wanted, found)
    end
    total = total + shape[dim]
  end
  shape[dim] = total
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local out, filled = handle.allocate(where, ndim, sizes, dtype_id, first.device), 0
  for _, tensor in ipairs(tensors) do
    out:narrow(dim, filled + 1, tensor.shape[dim]):copy(tensor):free()
    filled = filled + tensor.shape[dim]
  end
  return out
end

return gather
