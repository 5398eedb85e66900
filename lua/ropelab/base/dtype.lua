-- The dtypes, and the names that other libraries give them.
local ffi = require "ffi"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

local C = native.C

---@alias ropelab.Dtype "f32"|"f16"|"bf16"|"f64"|"i32"|"i64"|"f8e4m3"|"f8e5m2"|"u8"|"i8"|"bool"

---@class ropelab.DtypeTraits
---@field aliases string[] PyTorch's and other common names
---@field safetensors string
---@field npy? string NumPy's kind and size
---@field cuda? table<string, integer> CUDA's types, each with its lanes; integers go by their size
---@field digits integer that a printed value shows
---@field tolerance? number[] atol and rtol, as in PyTorch's assert_close; by default both are 0
---@field name? ropelab.Dtype from here on, what C's table says
---@field size? integer
---@field is_integer? boolean true for bool too
---@field least? number
---@field most? number
---@field least_normal? number
---@field roundoff? number half the distance from 1 to the next value

local dtype = {}

-- stylua: ignore
---@type table<ropelab.Dtype, ropelab.DtypeTraits>
dtype.TRAITS = {
  f32 = { aliases = { "float32", "fp32", "float" }, safetensors = "F32", npy = "f4", digits = 6,
    cuda = { float = 1, float2 = 2, float3 = 3, float4 = 4 }, tolerance = { 1e-5, 1.3e-6 } },
  f16 = { aliases = { "float16", "fp16", "half" }, safetensors = "F16", npy = "f2", digits = 4,
    cuda = { __half = 1, __half2 = 2 }, tolerance = { 1e-5, 1e-3 } },
  bf16 = { aliases = { "bfloat16" }, safetensors = "BF16", digits = 4,
    cuda = { __nv_bfloat16 = 1, __nv_bfloat162 = 2 }, tolerance = { 1e-5, 1.6e-2 } },
  f64 = { aliases = { "float64", "fp64", "double" }, safetensors = "F64", npy = "f8", digits = 10,
    cuda = { double = 1, double2 = 2 }, tolerance = { 1e-7, 1e-7 } },
  i32 = { aliases = { "int32", "int" }, safetensors = "I32", npy = "i4", digits = 17 },
  i64 = { aliases = { "int64", "long" }, safetensors = "I64", npy = "i8", digits = 17 },
  f8e4m3 = { aliases = { "float8_e4m3fn", "e4m3" }, safetensors = "F8_E4M3", digits = 4,
    cuda = { __nv_fp8_e4m3 = 1, __nv_fp8x2_e4m3 = 2, __nv_fp8x4_e4m3 = 4 } },
  f8e5m2 = { aliases = { "float8_e5m2", "e5m2" }, safetensors = "F8_E5M2", digits = 5,
    cuda = { __nv_fp8_e5m2 = 1, __nv_fp8x2_e5m2 = 2, __nv_fp8x4_e5m2 = 4 } },
  u8 = { aliases = { "uint8" }, safetensors = "U8", npy = "u1", digits = 3 },
  i8 = { aliases = { "int8" }, safetensors = "I8", npy = "i1", digits = 3 },
  bool = { aliases = {}, safetensors = "BOOL", npy = "b1", digits = 1, cuda = { bool = 1 } },
}

local names, ids = {}, {}
for id = 0, C.RL_DTYPE_COUNT - 1 do
  ---@type any
  local info = ffi.new "rl_dtype_info"
  native.check(C.rl_dtype_describe(id, info))
  local name = ffi.string(C.rl_dtype_name(id))
  local traits = dtype.TRAITS[name]
  traits.name, traits.size, traits.is_integer = name, info.size, info.precision == 0
  traits.least, traits.most = info.least, info.most
  if not traits.is_integer then
    traits.roundoff, traits.least_normal = 2 ^ -info.precision, 2 ^ info.min_exponent
  end
  names[id], ids[name] = name, id
  for _, alias in ipairs(traits.aliases) do
    ids[alias] = id
  end
end

---The dtypes by the names that a file format gives them.
---@param format "safetensors"|"npy"
---@return table<string, ropelab.Dtype>
function dtype.named_in(format)
  local found = {}
  for name, traits in pairs(dtype.TRAITS) do
    if traits[format] then
      found[traits[format]] = name
    end
  end
  return found
end

---The C number of a dtype.
---@param name any
---@param where? string
---@return integer
function dtype.id(name, where)
  local id = type(name) == "string" and (ids[name] or ids[name:lower():gsub("^torch%.", "")])
  if not id then
    validate.fail(where or "dtype", "dtype", "one of " .. table.concat(names, ", ", 0), name)
  end
  return id --[[@as integer]]
end

---@param id integer
---@return ropelab.Dtype
function dtype.name(id)
  return names[id]
end

---@param name string
---@return ropelab.Dtype
function dtype.canonical(name)
  return names[dtype.id(name)]
end

---@param name string
---@return integer bytes
function dtype.size(name)
  return C.rl_dtype_size(dtype.id(name))
end

---@param id integer
---@return boolean
function dtype.is_integer(id)
  return dtype.TRAITS[names[id]].is_integer == true
end

---Refuses a number that the dtype would silently change into another integer. For bool, true and
---false are 1 and 0.
---@param where string
---@param name string
---@param value any
---@param id integer
---@return number
function dtype.require_value(where, name, value, id)
  local traits = dtype.TRAITS[names[id]]
  if id == C.RL_BOOL and type(value) == "boolean" then
    return value and 1 or 0
  elseif traits.is_integer and traits.most > validate.MAX_INTEGER then
    return validate.integer(where, name, value)
  elseif traits.is_integer then
    return validate.integer(where, name, value, traits.least, traits.most)
  end
  return validate.type(where, name, value, "number")
end

return dtype
