-- The constructors of tensors.
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.TensorOptions
---@field dtype? string
---@field device? string
---@field seed? integer one seed gives the same values on every device

---@class ropelab.RandOptions: ropelab.TensorOptions
---@field low? number 0 by default
---@field high? number 1 by default; excluded

---@class ropelab.Create
---@field adopt? fun(tensor: ropelab.Tensor, caller: string): any set while a reference runs
local create = {}

-- Every constructor takes a seed, so that one table of options can serve them all.
local OPTIONS = validate.set { "dtype", "device", "seed" }
local RAND_OPTIONS = validate.set(OPTIONS, { "low", "high" })

local new_fill = ffi.typeof "rl_fill"

-- Unseeded calls count up from above any seed that a script can give, so runs repeat.
create.FIRST_AUTOMATIC_SEED = 2 ^ 60
local last_automatic_seed = ffi.cast("uint64_t", create.FIRST_AUTOMATIC_SEED)

---Gives unseeded calls a run of seeds of their own, whatever was drawn before.
---@param run integer from 1
---@return fun() # goes back to where the count was
function create.use_seeds(run)
  local before = last_automatic_seed
  last_automatic_seed = ffi.cast("uint64_t", run) * 2 ^ 28 + create.FIRST_AUTOMATIC_SEED
  return function()
    last_automatic_seed = before
  end
end

---Checks the shape first, so that `rl.randn(2, 3)` is told about its shape and not its options.
---@param where string
---@param shape any
---@param options any
---@param known? table<string, true>
---@return table
local function read_options(where, shape, options, known)
  handle.sizes(where, "shape", shape)
  return validate.options(where, options, known or OPTIONS)
end

---@param where string
---@param options ropelab.TensorOptions
---@return any
local function seed_of(where, options)
  if options.seed ~= nil then
    return validate.integer(where, "seed", options.seed, 0)
  end
  last_automatic_seed = last_automatic_seed + 1
  return last_automatic_seed
end

---@param where string
---@param options ropelab.TensorOptions
---@param default_dtype? string
---@return integer
local function dtype_of(where, options, default_dtype)
  return dtype.id(options.dtype == nil and (default_dtype or "f32") or options.dtype, where)
end

---Lets a layer above stand in for a new tensor. Reach it only by tail calls, so that the frame
---above is that of the constructor's caller.
---@param tensor ropelab.Tensor
---@return ropelab.Tensor
local function hand_over(tensor)
  if not create.adopt then
    return tensor
  end
  return create.adopt(tensor, debug.getinfo(2, "S").source)
end

---@param where string
---@param shape any
---@param options ropelab.TensorOptions
---@param default_dtype? string
---@param fill? table the fields of an rl_fill
---@return ropelab.Tensor
local function make(where, shape, options, default_dtype, fill)
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local dtype_id = dtype_of(where, options, default_dtype)
  local tensor = handle.allocate(where, ndim, sizes, dtype_id, device.id(options.device, where))
  if fill then
    memory.call(where, C.rl_tensor_fill, handle.of(where, "self", tensor), new_fill(fill))
  end
  return hand_over(tensor)
end

---A tensor whose contents are not set.
---@param shape integer[]
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.empty(shape, options)
  return make("rl.empty", shape, read_options("rl.empty", shape, options))
end

---A tensor of zeros.
---@param shape integer[]
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.zeros(shape, options)
  options = read_options("rl.zeros", shape, options)
  return make("rl.zeros", shape, options, nil, { kind = C.RL_FILL_CONSTANT })
end

---A tensor with one value everywhere.
---@param shape integer[]
---@param value number|boolean
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.full(shape, value, options)
  local where = "rl.full"
  options = read_options(where, shape, options)
  local default = type(value) == "boolean" and "bool" or nil
  value = dtype.require_value(where, "value", value, dtype_of(where, options, default))
  return make(where, shape, options, default, { kind = C.RL_FILL_CONSTANT, value = value })
end

---Uniform random values from `low` up to, but not including, `high`.
---@param shape integer[]
---@param options? ropelab.RandOptions
---@return ropelab.Tensor
function create.rand(shape, options)
  local where = "rl.rand"
  options = read_options(where, shape, options, RAND_OPTIONS)
  return make(where, shape, options, nil, {
    kind = C.RL_FILL_UNIFORM,
    low = validate.number(where, "low", options.low == nil and 0 or options.low),
    high = validate.number(where, "high", options.high == nil and 1 or options.high),
    seed = seed_of(where, options),
  })
end

---Normal random values, with mean 0 and variance 1.
---@param shape integer[]
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.randn(shape, options)
  local where = "rl.randn"
  options = read_options(where, shape, options)
  local fill = { kind = C.RL_FILL_NORMAL, seed = seed_of(where, options) }
  return make(where, shape, options, nil, fill)
end

---Random integers from `low` up to, but not including, `high`; i64 by default.
---@param shape integer[]
---@param low integer
---@param high integer
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.randint(shape, low, high, options)
  local where = "rl.randint"
  options = read_options(where, shape, options)
  local id = dtype_of(where, options, "i64")
  dtype.require_value(where, "low", validate.integer(where, "low", low), id)
  dtype.require_value(where, "high - 1", validate.integer(where, "high", high) - 1, id)
  local fill = { kind = C.RL_FILL_INTEGERS, low = low, high = high, seed = seed_of(where, options) }
  return make(where, shape, options, "i64", fill)
end

---The integers from 0 to n - 1; i64 by default.
---@param n integer
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.arange(n, options)
  local where = "rl.arange"
  options = validate.options(where, options, OPTIONS)
  validate.integer(where, "n", n, 0)
  dtype.require_value(where, "n - 1", math.max(n - 1, 0), dtype_of(where, options, "i64"))
  return make(where, { n }, options, "i64", { kind = C.RL_FILL_ARANGE })
end

---@param where string
---@param name string
---@param values any
---@return integer[] shape
---@return any first entry
local function shape_of(where, name, values)
  local shape = {}
  while validate.is_list(values) do
    if #shape == C.RL_MAX_DIMS then
      errors.raise("%s: %s must nest at most %d deep", where, name, C.RL_MAX_DIMS)
    end
    shape[#shape + 1] = #values
    values = values[1]
  end
  return shape, values
end

---A tensor from nested lists, for an argument that takes either.
---@param where string
---@param name string
---@param values any
---@param dtype_id integer
---@param device_id integer
---@return ropelab.Tensor
function create.from_lists(where, name, values, dtype_id, device_id)
  local shape = shape_of(where, name, values)
  local ndim, sizes = handle.sizes(where, "shape", shape)
  local host = handle.allocate(where, ndim, sizes, C.RL_F64, C.RL_CPU)
  local numbers, written = ffi.cast("double *", handle.of(where, name, host).data), 0
  local entry_name = "each entry of " .. name
  ---@param value any
  ---@param dim integer
  local function flatten(value, dim)
    if dim > ndim then
      numbers[written] = dtype.require_value(where, entry_name, value, dtype_id)
      written = written + 1
      return
    end
    if not validate.is_list(value) or #value ~= shape[dim] then
      local rule = "%s: %s must be rectangular: expected a list of %d at depth %d, got %s"
      errors.raise(rule, where, name, shape[dim], dim, validate.show_length(value))
    end
    for _, inner in ipairs(value) do
      flatten(inner, dim + 1)
    end
  end
  flatten(values, 1)
  local converted = host:to { dtype = dtype.name(dtype_id) }
  local tensor = converted:to { device = device.name(device_id) }
  host:free()
  converted:free()
  return hand_over(tensor)
end

---A tensor from nested lists of numbers, or from one number. Booleans give bool.
---@param values number|boolean|table
---@param options? ropelab.TensorOptions
---@return ropelab.Tensor
function create.tensor(values, options)
  local where = "rl.tensor"
  options = validate.options(where, options, OPTIONS)
  local _, first = shape_of(where, "values", values)
  local default = type(first) == "boolean" and "bool" or nil
  local dtype_id, device_id = dtype_of(where, options, default), device.id(options.device, where)
  return create.from_lists(where, "values", values, dtype_id, device_id)
end

return create
