-- Writes a launch's options and arguments into a C call that is made once and used again.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local signature = require "ropelab.kernel.signature"
local validate = require "ropelab.base.validate"

local call = {}

local WHERE = "kernel:launch"
local OPTIONS = validate.set { "grid", "block", "shared_bytes", "strided" }
local MAX_INT = 2 ^ 31 - 1
local GRID = { name = "grid", least = 0, most = { MAX_INT, 65535, 65535 } }
local BLOCK = { name = "block", least = 1, most = { 1024, 1024, 64 } }
GRID.names = { "grid[1]", "grid[2]", "grid[3]" }
BLOCK.names = { "block[1]", "block[2]", "block[3]" }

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
---@param label string
---@param argument any its rl_argument
---@return ropelab.Store
local function pointer_store(parameter, label, argument)
  argument.dtypes, argument.alignment = dtypes_for(parameter), parameter.alignment
  local own = dtype.TRAITS[parameter.type]
  local warn_if_wider = own and own.cuda and own.size == 1
  return function(value)
    if handle.is_tensor(value) then
      argument.tensor = handle.of(WHERE, label, value)
      if warn_if_wider and dtype.size(value.dtype) > 1 then
        warn_if_wider = false
        local template = "%s: %s gets the raw bytes of a tensor of %s; convert it with :to, or say "
          .. "that this is meant with :bitcast"
        errors.warn(template, WHERE, label, value.dtype)
      end
    elseif value == false then -- not nil, which a misspelt variable would give
      argument.tensor = nil
    else
      validate.fail(WHERE, label, "a tensor, or false for a null pointer", value)
    end
  end
end

---@param parameter ropelab.Parameter
---@param label string
---@param argument any
---@return ropelab.Store
local function integer_store(parameter, label, argument)
  local bits, signed = 8 * parameter.size, parameter.type:find "^i" ~= nil
  local ctype = ("%sint%d_t"):format(signed and "" or "u", bits)
  local slot, boxed = ffi.cast(ctype .. " *", argument.value), ffi.typeof(ctype)
  local most = bits < 64 and 2 ^ (signed and bits - 1 or bits) - 1 or nil
  local least = not signed and 0 or most and -most - 1
  return function(value)
    if type(value) == "cdata" and ffi.istype(boxed, value) then
      slot[0] = value
    else
      slot[0] = validate.integer(WHERE, label, value, least, most)
    end
  end
end

---@param parameter ropelab.Parameter
---@param label string
---@param argument any
---@return ropelab.Store
local function float_store(parameter, label, argument)
  local slot = ffi.cast(parameter.type == "f32" and "float *" or "double *", argument.value)
  local traits = dtype.TRAITS[parameter.type]
  local most = traits.most * (1 + traits.roundoff / 2) -- so that a rounded decimal of it passes
  argument.narrow, argument.narrow_to = parameter.size < 4, dtype.id(parameter.type)
  return function(value)
    local size = math.abs(validate.type(WHERE, label, value, "number"))
    if size > most and size < math.huge then
      validate.fail(WHERE, label, "within its type's range", value)
    end
    slot[0] = value
  end
end

---@param _ ropelab.Parameter
---@param label string
---@param argument any
---@return ropelab.Store
local function bool_store(_, label, argument)
  local slot = ffi.cast("bool *", argument.value)
  return function(value)
    slot[0] = validate.type(WHERE, label, value, "boolean")
  end
end

---@param parameter ropelab.Parameter
---@param label string
---@param argument any
---@return ropelab.Store
local function struct_store(parameter, label, argument)
  local size = parameter.size
  return function(value)
    if type(value) ~= "cdata" or ffi.sizeof(value) ~= size then
      validate.fail(WHERE, label, ("an FFI struct or array of %d bytes"):format(size), value)
    end
    ffi.copy(argument.value, value, size)
  end
end

---An FP8 value is a number, or its code in one byte of FFI data.
---@param parameter ropelab.Parameter
---@param label string
---@param argument any
---@return ropelab.Store
local function fp8_store(parameter, label, argument)
  local store_number = float_store(parameter, label, argument)
  local store_code = struct_store(parameter, label, argument)
  return function(value)
    argument.narrow = type(value) ~= "cdata"
    return (argument.narrow and store_number or store_code)(value)
  end
end

---@param parameter ropelab.Parameter
---@return fun(parameter: ropelab.Parameter, label: string, argument: any): ropelab.Store
local function store_maker(parameter)
  if parameter.pointer then
    return pointer_store
  elseif parameter.type == "struct" or parameter.lanes > 1 then
    return struct_store
  elseif parameter.type:find "^[iu]%d" then
    return integer_store
  end
  return parameter.type == "bool" and bool_store or parameter.size == 1 and fp8_store or float_store
end

---One function that calls each store. LuaJIT cannot compile a loop over `...`.
---@param stores ropelab.Store[]
---@return fun(...)
local function unroll(stores)
  local names, lines = {}, {}
  for i = 1, #stores do
    names[i], lines[i] = "a" .. i, ("stores[%d](a%d)"):format(i, i)
  end
  local template = "local stores = ... return function(%s) %s end"
  local code = template:format(table.concat(names, ", "), table.concat(lines, " "))
  return assert(loadstring(code, debug.getinfo(1, "S").source))(stores)
end

---@param sizes any a C array of three
---@param axes table `GRID` or `BLOCK`
---@param value any
local function store_sizes(sizes, axes, value)
  local x, y, z = value, 1, 1
  if type(value) ~= "number" then
    if not validate.is_list(value) or #value < 1 or #value > 3 then
      validate.fail(WHERE, axes.name, "an integer or a list of one to three", value)
    end
    x, y, z = value[1], #value < 2 and 1 or value[2], #value < 3 and 1 or value[3]
  end
  sizes[0] = validate.integer(WHERE, axes.names[1], x, axes.least, axes.most[1])
  sizes[1] = validate.integer(WHERE, axes.names[2], y, axes.least, axes.most[2])
  sizes[2] = validate.integer(WHERE, axes.names[3], z, axes.least, axes.most[3])
end

---@class ropelab.Call
---@field struct any the rl_kernel_call
---@field fill fun(options: any, ...: any) checks a launch, and writes it into the struct
---@field owned any[] what the struct points to

---@param name string the kernel's
---@param parameters ropelab.Parameter[]
---@return ropelab.Call
function call.new(name, parameters)
  local count = #parameters
  ---@type any, any
  local struct, arguments = ffi.new "rl_kernel_call", ffi.new("rl_argument[?]", count)
  struct.arguments, struct.argument_count = arguments, count
  local owned, stores = { arguments }, {}
  for i, parameter in ipairs(parameters) do
    local declared = signature.show_type(parameter) .. " " .. (parameter.name or "")
    local label = ("argument %d (%s)"):format(i, (declared:gsub(" $", "")))
    local value = ffi.new("int64_t[?]", parameter.pointer and 1 or math.ceil(parameter.size / 8))
    local argument = arguments[i - 1]
    owned[#owned + 1] = { label, value }
    argument.name, argument.value = label, value
    stores[i] = store_maker(parameter)(parameter, label, argument)
  end
  local store_all, grid, block = unroll(stores), struct.grid, struct.block

  ---@param options any
  ---@param ... any
  local function fill(options, ...)
    options = validate.options(WHERE, options, OPTIONS)
    if select("#", ...) ~= count then
      local shown, plural = signature.show(name, parameters), count == 1 and "" or "s"
      errors.raise(
        "%s: %s takes %d argument%s, got %d",
        WHERE,
        shown,
        count,
        plural,
        select("#", ...)
      )
    end
    store_sizes(grid, GRID, options.grid)
    store_sizes(block, BLOCK, options.block)
    local shared = options.shared_bytes
    struct.shared_bytes = shared == nil and 0
      or validate.integer(WHERE, "shared_bytes", shared, 0, MAX_INT)
    struct.strided = validate.flag(WHERE, "strided", options.strided)
    store_all(...)
  end

  return { struct = struct, fill = fill, owned = owned }
end

return call
