-- Checks a value for a kernel's `__constant__` or `__device__` variable, and gives its bytes.
local arguments = require "ropelab.kernel.arguments"
local create = require "ropelab.tensor.create"
local cubin = require "ropelab.kernel.cubin"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local signature = require "ropelab.kernel.signature"
local symbols = require "ropelab.kernel.symbols"
local validate = require "ropelab.base.validate"

local variables = {}

---@param where string
---@param memory any
---@param size integer
---@return ropelab.Tensor # a copy, as u8 on the CPU
local function bytes_of(where, memory, size)
  local tensor = create.empty({ size }, { dtype = "u8", device = "cpu" })
  ffi.copy(handle.of(where, "value", tensor).data, memory, size)
  return tensor
end

---@param where string
---@param value ffi.cdata*
---@return ropelab.Tensor # its own bytes, which for a pointer are the address
local function data_bytes(where, value)
  local ctype, size = ffi.typeof(value), ffi.sizeof(value) or 0
  local is_pointer = tostring(ctype):find "%*[ %a]*[>)]"
  local is_boxed = is_pointer or not arguments.is_address(value)
  return bytes_of(where, is_boxed and ffi.new(ffi.typeof("$[1]", ctype), value) or value, size)
end

---PTX tells a scalar's width and whether it is a float, but not whether an integer has a sign.
---@param where string
---@param name string
---@param declared? string such as "u32"
---@param value number|boolean
---@return ropelab.Tensor
local function scalar_bytes(where, name, declared, value)
  if not declared then
    local expected = "a tensor or FFI data, since the code does not say that it is a number"
    validate.fail(where, ("the value of %s"):format(name), expected, value)
  end
  local kind, bits = assert(declared):match "(%a)(%d+)"
  local is_flag = type(value) == "boolean" and bits == "8"
  local is_negative = type(value) == "number" and value < 0
  local type_name = is_flag and "bool"
    or (kind == "f" and "f" or is_negative and "i" or "u") .. bits
  local parameter = signature.from_text(where, name, type_name)
  parameter.name = name
  local bound = arguments.bind(where, name, { parameter }, {})
  bound.store(value)
  local bytes = bytes_of(where, bound.struct.arguments[0].value, parameter.size)
  assert(bound.owned) -- which must live until here
  return bytes
end

---@param where string
---@param program ropelab.Program
---@param name any
---@param value any
---@return string symbol
---@return ropelab.Tensor # as large as the variable
function variables.read(where, program, name, value)
  local sizes = cubin.variables(where, program.cubin)
  local symbol =
    symbols.find(where, "variable", validate.type(where, "name", name, "string"), sizes)
  if type(value) == "number" or type(value) == "boolean" then
    local pattern = "\n[%a .]*%.align %d+ %.([usf]%d+) " .. symbol:gsub("%p", "%%%0") .. "[ ;]"
    value = scalar_bytes(where, name, program.ptx:match(pattern), value)
  elseif type(value) == "cdata" then
    value = data_bytes(where, value)
  elseif not handle.is_tensor(value) then
    validate.fail(where, "value", "a tensor, a number, a boolean or FFI data", value)
  end
  if value:nbytes() ~= sizes[symbol] then
    errors.raise("%s: %s has %d bytes, got %d", where, name, sizes[symbol], value:nbytes())
  end
  return symbol, value
end

return variables
