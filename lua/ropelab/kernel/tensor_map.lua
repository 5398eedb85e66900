-- Tensor maps, for the copy engine (TMA) of sm_90 and later. A map is a plain table that holds its
-- tensor, and is encoded at each launch. So whatever swaps the tensors in a table, as a timing's
-- copies and the guard do, gives a map of the new tensor.
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

local C = native.C

local tensor_map = {}

---@class ropelab.TensorMapOptions
---@field box integer[] the sizes of one copy, in the order of the tensor's shape
---@field swizzle_bytes? integer 32, 64 or 128
---@field l2_promotion_bytes? integer 64, 128 or 256
---@field fill_nan? boolean what lies outside the tensor reads as NaN, not zero

---@class ropelab.TensorMap: ropelab.TensorMapOptions
---@field tensor ropelab.Tensor

local OPTIONS = validate.set { "box", "swizzle_bytes", "l2_promotion_bytes", "fill_nan" }
local FIELDS = validate.set(OPTIONS, { "tensor" })
local MAX_INT = 2 ^ 31 - 1

---@param where string
---@param map table
---@return any tensor its rl_tensor
---@return any options an rl_tma_options
local function read(where, map)
  ---@type any, any
  local tensor, options = handle.of(where, "the tensor", map.tensor), ffi.new "rl_tma_options"
  if not validate.is_list(map.box) or #map.box ~= tensor.ndim then
    validate.fail(
      where,
      "box",
      ("a list of %d sizes, as the shape is"):format(tensor.ndim),
      map.box
    )
  end
  for i = 1, math.min(tensor.ndim, C.RL_TMA_MAX_DIMS) do
    options.box[i - 1] = validate.integer(where, "each size of box", map.box[i], 1, MAX_INT)
  end
  for _, name in ipairs { "swizzle_bytes", "l2_promotion_bytes" } do
    options[name] = map[name] == nil and 0 or validate.integer(where, name, map[name], 0, MAX_INT)
  end
  options.fill_nan = validate.flag(where, "fill_nan", map.fill_nan)
  return tensor, options
end

---Describes a tensor to the copy engine, for a kernel's `CUtensorMap` parameter.
---@param tensor ropelab.Tensor
---@param options ropelab.TensorMapOptions
---@return ropelab.TensorMap
function tensor_map.new(tensor, options)
  local where, map = "rl.tensor_map", { tensor = tensor }
  for name, value in pairs(validate.options(where, options, OPTIONS)) do
    map[name] = value
  end
  native.check(C.rl_tma_check(read(where, map)), where)
  map.box = { unpack(map.box) }
  return map
end

---@param value any
---@return boolean
function tensor_map.is(value)
  return type(value) == "table" and rawget(value, "tensor") ~= nil
end

---@param where string
---@param map ropelab.TensorMap
---@param gpu integer
---@param bytes ffi.cdata* gets the CUtensorMap
function tensor_map.encode(where, map, gpu, bytes)
  validate.options(where, map, FIELDS)
  native.check(C.rl_tma_encode(bytes, gpu, read(where, map)), where)
end

return tensor_map
