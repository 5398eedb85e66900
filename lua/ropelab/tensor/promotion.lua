-- The dtype and the shape of a result, from those of its operands.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

local promotion = {}

local new_sizes = ffi.typeof "int64_t[RL_MAX_DIMS]"

---@param id integer
---@return ropelab.DtypeTraits
local function traits_of(id)
  return dtype.TRAITS[dtype.name(id)]
end

---@param id integer
---@return boolean
local function is_fp8(id)
  return traits_of(id).size == 1 and not dtype.is_integer(id)
end

---FP8 only stores values, as in PyTorch: a result rounded to it would be of no use, and saturate.
---@param where string
---@param id integer
function promotion.refuse_fp8(where, id)
  if is_fp8(id) then
    local rule = '%s: %s has no arithmetic or promotion; convert it first with to { dtype = "f32" }'
    errors.raise(rule, where, dtype.name(id))
  end
end

---The dtype that holds both, as in PyTorch.
---@param where string
---@param a integer
---@param b integer
---@return integer
function promotion.of_dtypes(where, a, b)
  if a == b then
    return a
  end
  promotion.refuse_fp8(where, a)
  promotion.refuse_fp8(where, b)
  local first, second = traits_of(a), traits_of(b)
  if first.is_integer ~= second.is_integer then
    return first.is_integer and b or a
  elseif a == C.RL_BOOL or b == C.RL_BOOL then
    return a == C.RL_BOOL and b or a
  elseif first.size ~= second.size then
    return first.size > second.size and a or b
  end
  return first.is_integer and C.RL_I32 or C.RL_F32 -- u8 with i8, or f16 with bf16
end

---The dtype that holds a number exactly, for an operation with tensors of the given dtype.
---@param number number
---@param id integer
---@return integer
function promotion.holder(number, id)
  local whole = number == math.floor(number) and math.abs(number) <= validate.MAX_INTEGER
  return whole and dtype.is_integer(id) and C.RL_I64 or C.RL_F64
end

---The dtype of a result from tensors of the given dtype and a number.
---@param id integer
---@param number number
---@return integer
function promotion.with_number(id, number)
  local traits, holder = traits_of(id), promotion.holder(number, id)
  if not traits.is_integer then
    return id
  end
  local fits = id ~= C.RL_BOOL and number >= traits.least and math.abs(number) <= traits.most
  return holder == C.RL_I64 and fits and id or holder
end

---The dtype in which a number is compared with a tensor. It is a floating tensor's own, as in
---PyTorch, so that an element set to 0.1 equals 0.1; but not if the number would overflow there.
---@param number number
---@param id integer
---@return integer
function promotion.compared_as(number, id)
  local traits = traits_of(id)
  local rounds = not traits.is_integer and math.abs(number) <= traits.most
  return rounds and id or promotion.holder(number, id)
end

---The shape to which C views broadcast, as in NumPy.
---@param where string
---@param views any[]
---@param spared? integer how many of the last dimensions of each take no part
---@return integer ndim
---@return any sizes a C array
function promotion.broadcast(where, views, spared)
  spared = spared or 0
  local ndim, sizes = 0, new_sizes(1)
  for _, view in ipairs(views) do
    ndim = math.max(ndim, view.ndim - spared)
  end
  for _, view in ipairs(views) do
    local added = ndim - (view.ndim - spared)
    for dim = added, ndim - 1 do
      local size = view.shape[dim - added]
      if sizes[dim] == 1 then
        sizes[dim] = size
      elseif size ~= 1 and size ~= sizes[dim] then
        local shapes = {}
        for i, each in ipairs(views) do
          shapes[i] = handle.show_shape(each)
        end
        local listed = table.concat(shapes, " and ")
        errors.raise("%s: shapes %s cannot be broadcast together", where, listed)
      end
    end
  end
  return ndim, sizes
end

return promotion
