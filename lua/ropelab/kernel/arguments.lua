-- Checks the arguments of a kernel or a host function, and writes them into a C call that is made
-- once and used again.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local signature = require "ropelab.kernel.signature"
local tensor_map = require "ropelab.kernel.tensor_map"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

local arguments = {}

local POINTER = ffi.typeof "const void *"

---@param value any
---@return boolean # whether it is an FFI pointer, array or struct
function arguments.is_address(value)
  return type(value) == "cdata" and (pcall(ffi.new, POINTER, value))
end

---@alias ropelab.Store fun(value: any) checks one argument and puts it in place

---@param accept fun(traits: ropelab.DtypeTraits): boolean
---@return integer # a bit for each dtype that it accepts
local function dtypes_where(accept)
  local mask = 0
  for name, traits in pairs(dtype.TRAITS) do
    mask = mask + (accept(traits) and 2 ^ dtype.id(name) or 0)
  end
  return mask
end

---@param parameter ropelab.Parameter a pointer
---@return integer # the dtypes that it takes, as a mask; 0 for all
local function dtypes_for(parameter)
  local own, size = dtype.TRAITS[parameter.type], parameter.size
  if own and own.cuda then
    -- Any tensor can lend its memory to FP8 or bool, bar FP8 in another format.
    return dtypes_where(function(other)
      return other == own or own.size == 1 and (other.size > 1 or other.is_integer == true)
    end)
  elseif parameter.type == "struct" or size <= 1 then
    return 0
  end
  -- Where no integer dtype is as wide, the kernel is after the bits of floats.
  local integers = dtype.TRAITS["i" .. 8 * size] ~= nil
  return dtypes_where(function(other)
    return other.size == size and other.is_integer == integers
  end)
end

---@param parameter ropelab.Parameter
---@param where string
---@param label string
---@param argument any its rl_argument
---@param options ropelab.BindOptions
---@return ropelab.Store
local function pointer_store(parameter, where, label, argument, options)
  local slot = ffi.cast("const void **", argument.value)
  argument.dtypes, argument.alignment = dtypes_for(parameter), parameter.alignment
  local own = dtype.TRAITS[parameter.type]
  local warn_if_wider = own and own.cuda and own.size == 1
  return function(value)
    if handle.is_tensor(value) then
      argument.tensor = handle.of(where, label, value)
      if warn_if_wider and dtype.size(value.dtype) > 1 then
        warn_if_wider = false
        local template = "%s: %s gets the raw bytes of a tensor of %s; convert it with :to, or say "
          .. "that this is meant with :bitcast"
        errors.warn(template, where, label, value.dtype)
      end
    elseif value == false then -- not nil, which a misspelt variable would give
      argument.tensor, slot[0] = nil, nil
    elseif options.host and arguments.is_address(value) then
      argument.tensor, slot[0] = nil, value
    elseif tensor_map.is(value) then
      errors.raise("%s: %s is a pointer, and a tensor map goes only by value", where, label)
    else
      local expected = options.host and "a tensor, an FFI pointer or array," or "a tensor,"
      validate.fail(where, label, expected .. " or false for a null pointer", value)
    end
  end
end

---@param _ ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@param options ropelab.BindOptions
---@return ropelab.Store
local function stream_store(_, where, label, argument, options)
  local slot = ffi.cast("const void **", argument.value)
  return function(value)
    if value ~= false and not arguments.is_address(value) then
      validate.fail(where, label, "rl.stream(), or false for the same", value)
    end
    slot[0] = value or options.stream
  end
end

---@param parameter ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@return ropelab.Store
local function integer_store(parameter, where, label, argument)
  local bits, signed = 8 * parameter.size, parameter.type:find "^i" ~= nil
  local ctype = ("%sint%d_t"):format(signed and "" or "u", bits)
  local slot, boxed = ffi.cast(ctype .. " *", argument.value), ffi.typeof(ctype)
  local most = bits < 64 and 2 ^ (signed and bits - 1 or bits) - 1 or nil
  local least = not signed and 0 or most and -most - 1
  return function(value)
    if type(value) == "cdata" and ffi.istype(boxed, value) then
      slot[0] = value
    else
      slot[0] = validate.integer(where, label, value, least, most)
    end
  end
end

---@param parameter ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@return ropelab.Store
local function float_store(parameter, where, label, argument)
  local slot = ffi.cast(parameter.type == "f32" and "float *" or "double *", argument.value)
  local traits = dtype.TRAITS[parameter.type]
  local most = traits.most * (1 + traits.roundoff / 2) -- so that a rounded decimal of it passes
  argument.narrow, argument.narrow_to = parameter.size < 4, dtype.id(parameter.type)
  return function(value)
    local size = math.abs(validate.type(where, label, value, "number"))
    if size > most and size < math.huge then
      validate.fail(where, label, "within its type's range", value)
    end
    slot[0] = value
  end
end

---@param _ ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@return ropelab.Store
local function bool_store(_, where, label, argument)
  local slot = ffi.cast("bool *", argument.value)
  return function(value)
    slot[0] = validate.type(where, label, value, "boolean")
  end
end

---@param parameter ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@return ropelab.Store
local function struct_store(parameter, where, label, argument)
  local size = parameter.size
  return function(value)
    if type(value) ~= "cdata" or ffi.sizeof(value) ~= size then
      validate.fail(where, label, ("an FFI struct or array of %d bytes"):format(size), value)
    end
    ffi.copy(argument.value, value, size)
  end
end

---Any struct of a CUtensorMap's size takes a map, since sources often declare their own.
---@param parameter ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@param options ropelab.BindOptions
---@return ropelab.Store
local function map_store(parameter, where, label, argument, options)
  local store_bytes = struct_store(parameter, where, label, argument)
  local place = ("%s: %s"):format(where, label)
  return function(value)
    if tensor_map.is(value) then
      tensor_map.encode(place, value, options.gpu or C.RL_CPU, argument.value)
    elseif type(value) == "cdata" then
      store_bytes(value)
    else
      validate.fail(where, label, "a tensor map, or an FFI struct or array of 128 bytes", value)
    end
  end
end

---An FP8 value is a number, or its code in one byte of FFI data.
---@param parameter ropelab.Parameter
---@param where string
---@param label string
---@param argument any
---@return ropelab.Store
local function fp8_store(parameter, where, label, argument)
  local store_number = float_store(parameter, where, label, argument)
  local store_code = struct_store(parameter, where, label, argument)
  return function(value)
    argument.narrow = type(value) ~= "cdata"
    return (argument.narrow and store_number or store_code)(value)
  end
end

---@param parameter ropelab.Parameter
---@return function # one of those above
local function store_maker(parameter)
  if parameter.type == "stream" then
    return stream_store
  elseif parameter.pointer then
    return pointer_store
  elseif parameter.type == "struct" or parameter.lanes > 1 then
    return parameter.size == C.RL_TMA_BYTES and map_store or struct_store
  elseif parameter.type:find "^[iu]%d" then
    return integer_store
  end
  return parameter.type == "bool" and bool_store or parameter.size == 1 and fp8_store or float_store
end

---One function that calls each store. LuaJIT cannot compile a loop over `...`.
---@param stores ropelab.Store[]
---@param left_out ropelab.Store[] these get false
---@return fun(...)
local function unroll(stores, left_out)
  local names, lines = {}, {}
  for i = 1, #stores do
    names[i], lines[i] = "a" .. i, ("stores[%d](a%d)"):format(i, i)
  end
  for i = 1, #left_out do
    lines[#lines + 1] = ("left_out[%d](false)"):format(i)
  end
  local template = "local stores, left_out = ... return function(%s) %s end"
  local code = template:format(table.concat(names, ", "), table.concat(lines, " "))
  return assert(loadstring(code, debug.getinfo(1, "S").source))(stores, left_out)
end

---@class ropelab.Bound
---@field struct any the rl_kernel_call
---@field store fun(...: any) checks the arguments, and writes them into the struct
---@field owned any[] what the struct points to

---@class ropelab.BindOptions
---@field host? boolean it is a host function, whose pointers also take FFI data
---@field gpu? integer for a tensor map
---@field stream? ffi.cdata* for a `cudaStream_t`

---@param where string
---@param name string the function's
---@param parameters ropelab.Parameter[]
---@param options ropelab.BindOptions
---@return ropelab.Bound
function arguments.bind(where, name, parameters, options)
  local count = #parameters
  ---@type any, any
  local struct, list = ffi.new "rl_kernel_call", ffi.new("rl_argument[?]", count)
  struct.arguments, struct.argument_count = list, count
  local owned, stores, without_streams, streams = { list }, {}, {}, {}
  for i, parameter in ipairs(parameters) do
    local declared = signature.show_type(parameter) .. " " .. (parameter.name or "")
    local label = ("argument %d (%s)"):format(i, (declared:gsub(" $", "")))
    local value = ffi.new("int64_t[?]", parameter.pointer and 1 or math.ceil(parameter.size / 8))
    local argument = list[i - 1]
    owned[#owned + 1] = { label, value }
    argument.name, argument.value = label, value
    stores[i] = store_maker(parameter)(parameter, where, label, argument, options)
    table.insert(parameter.type == "stream" and streams or without_streams, stores[i])
  end
  local by_count =
    { [#without_streams] = unroll(without_streams, streams), [count] = unroll(stores, {}) }
  local bound = { struct = struct, owned = owned }

  ---@param ... any
  function bound.store(...)
    local store_all = by_count[select("#", ...)]
    if not store_all then
      local shown, plural = signature.show(name, parameters), count == 1 and "" or "s"
      local fewer = #streams > 0 and (", or %d without the stream"):format(#without_streams) or ""
      local template = "%s: %s takes %d argument%s%s, got %d"
      errors.raise(template, where, shown, count, plural, fewer, select("#", ...))
    end
    store_all(...)
  end

  return bound
end

return arguments
