-- The dtypes, and the names that other libraries give them.
local ffi = require "ffi"
local native = require "ropelab.native"
local validate = require "ropelab.validate"

local C = native.C

---@alias ropelab.Dtype "f32"|"f16"|"bf16"|"f64"|"i32"|"i64"

local dtype = {}

-- Half the distance from 1 to the next value.
dtype.ROUNDOFF = { f64 = 2 ^ -53, f32 = 2 ^ -24, f16 = 2 ^ -11, bf16 = 2 ^ -8 }

local ALIASES = {
  f32 = { "float32", "fp32", "float" },
  f16 = { "float16", "fp16", "half" },
  bf16 = { "bfloat16" },
  f64 = { "float64", "fp64", "double" },
  i32 = { "int32", "int" },
  i64 = { "int64", "long" },
}

local names, ids = {}, {}
for id = 0, C.RL_DTYPE_COUNT - 1 do
  local name = ffi.string(C.rl_dtype_name(id))
  names[id], ids[name] = name, id
  for _, alias in ipairs(ALIASES[name]) do
    ids[alias] = id
  end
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
  return id == C.RL_I32 or id == C.RL_I64
end

---Refuses a number that the dtype would silently change into another integer.
---@param where string
---@param name string
---@param value any
---@param id integer
---@return number
function dtype.require_value(where, name, value, id)
  if id == C.RL_I32 then
    return validate.integer(where, name, value, -2 ^ 31, 2 ^ 31 - 1)
  elseif id == C.RL_I64 then
    return validate.integer(where, name, value)
  end
  return validate.type(where, name, value, "number")
end

return dtype
