-- From the options of a call to C's rl_rope_call. Calls with `out` or `inplace` allocate nothing.
local create = require "ropelab.tensor.create"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local grids = require "ropelab.ops.rope.grid"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.ops.rope.impls"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.RopeConfig
---@field vector_bytes? integer GPU: the width of one access
---@field heads_per_thread? integer GPU
---@field block_size? integer GPU: threads in a block
---@field overlap? boolean GPU: start while the kernel before is finishing
---@field stage_bytes? integer GPU: asks for a kernel that stages this much in shared memory
---@field bulk? boolean GPU: false stages without bulk copies, as cards before sm_90 do
---@field threads? integer CPU

---@class ropelab.CallOptions
---@field positions? ropelab.Tensor|table [b, s], [s] or [t]; several axes go in front
---@field grid? ropelab.Grid in place of positions
---@field offset? integer|integer[]|ropelab.Tensor the first position; or one for each sequence
---@field cu_seqlens? ropelab.Tensor|integer[] the boundaries of packed sequences, from 0
---@field cp? table context parallelism: { size, rank }
---@field out? ropelab.Tensor|ropelab.Tensor[]
---@field inplace? boolean
---@field impl? string "fused" by default
---@field config? ropelab.RopeConfig|table a registered implementation gets it unchecked

local call = {}

call.PLACES = validate.set { "positions", "grid", "offset", "cu_seqlens", "cp" }
call.OPTIONS = validate.set(call.PLACES, { "out", "inplace", "impl", "config" })

call.CONFIG_SIZES = { "vector_bytes", "heads_per_thread", "block_size", "stage_bytes", "threads" }
local CONFIG_KEYS = validate.set(call.CONFIG_SIZES, { "overlap", "bulk" })
local CP_KEYS = { size = true, rank = true, true, true }
local INT32_MAX = 2 ^ 31 - 1

-- One struct serves every call, since C never calls back. It holds bare pointers, so the tensors
-- made for it wait in `temporaries`, where the collector cannot take them.
---@type any
local current = ffi.new "rl_rope_call"
local CALL_BYTES = ffi.sizeof "rl_rope_call" --[[@as integer]]

---@type table<string, ropelab.Tensor|false>
local temporaries = {}

---@param value any nested lists
---@param depth integer bounds the search of a list that holds itself
---@return boolean
local function has_fraction(value, depth)
  if type(value) ~= "table" then
    return type(value) == "number" and value % 1 > 0
  end
  for _, inner in ipairs(depth > 0 and not handle.is_tensor(value) and value or {}) do
    if has_fraction(inner, depth - 1) then
      return true
    end
  end
  return false
end

---@param where string
---@param name string
---@param value any a tensor, or nested lists
---@return any
local function on_device(where, name, value)
  if not handle.is_tensor(value) then
    if type(value) ~= "table" then
      local expected = name == "offset" and "an integer, a list or a tensor" or "a tensor or a list"
      validate.fail(where, name, expected, value)
    end
    local dtype = name == "positions" and has_fraction(value, 3) and C.RL_F64 or C.RL_I64
    value = create.from_lists(where, name, value, dtype, current.x[0].device)
    temporaries[name] = value
  end
  return handle.of(where, name, value)
end

---@param where string
---@param cp any
local function read_cp(where, cp)
  validate.options(where .. ": cp", validate.type(where, "cp", cp, "table"), CP_KEYS)
  if (cp.size ~= nil and cp[1] ~= nil) or (cp.rank ~= nil and cp[2] ~= nil) then
    errors.raise("%s: cp must be { size, rank }, but gives one of them twice", where)
  end
  local size = validate.integer(where, "cp's size", cp.size or cp[1], 1, INT32_MAX)
  current.cp_size = size
  current.cp_rank = validate.integer(where, "cp's rank", cp.rank or cp[2], 0, size - 1)
end

---Sets the call's launch parameters.
---@param where string
---@param config any
function call.set_config(where, config)
  validate.options(
    where .. ": config",
    validate.type(where, "config", config, "table"),
    CONFIG_KEYS
  )
  for _, key in ipairs(call.CONFIG_SIZES) do
    if config[key] ~= nil then
      current.config[key] = validate.integer(where, "config." .. key, config[key], 1, INT32_MAX)
    end
  end
  current.config.overlap = validate.flag(where, "config.overlap", config.overlap) and 1 or 0
  local no_bulk = config.bulk ~= nil and not validate.flag(where, "config.bulk", config.bulk)
  current.config.no_bulk = no_bulk and 1 or 0
end

---Splits an argument that is a tensor, or a list of one or two.
---@param where string
---@param name string
---@param value any
---@return ropelab.Tensor first
---@return ropelab.Tensor? second
function call.split(where, name, value)
  if handle.is_tensor(value) then
    return value
  end
  if not validate.is_list(value) or #value == 0 or #value > 2 then
    validate.fail(where, name, "a tensor, or a list of two such as { q, k }", value)
  end
  return value[1], value[2]
end

---Starts a call: its inputs, and where their tokens are.
---@param where string
---@param rope ropelab.Rope
---@param first ropelab.Tensor
---@param second? ropelab.Tensor
---@param options ropelab.CallOptions
---@return any # the rl_rope_call, valid until the next one starts
function call.start(where, rope, first, second, options)
  ffi.fill(current, CALL_BYTES)
  if options.impl ~= nil then
    current.impl = impls.find(where, options.impl).id or C.RL_IMPL_FUSED
  end
  current.x[0] = handle.of(where, second == nil and "x" or "q", first)
  if second ~= nil then
    current.x[1] = handle.of(where, "k", second)
  end
  if options.positions ~= nil then
    current.positions = on_device(where, "positions", options.positions)
  end
  if options.grid ~= nil then
    current.grid = grids.read(where, options.grid, rope.axes)
  end
  if options.cu_seqlens ~= nil then
    current.cu_seqlens = on_device(where, "cu_seqlens", options.cu_seqlens)
  end
  if type(options.offset) == "number" then
    current.offset = validate.integer(where, "offset", options.offset)
  elseif options.offset ~= nil then
    current.offsets = on_device(where, "offset", options.offset)
  end
  if options.cp ~= nil then
    read_cp(where, options.cp)
  end
  return current
end

---Sets where the call writes, as far as `inplace` and `out` say.
---@param where string
---@param options ropelab.CallOptions
function call.set_outputs(where, options)
  current.inplace = validate.flag(where, "inplace", options.inplace)
  if options.out == nil then
    return
  end
  local first, second = call.split(where, "out", options.out)
  if (second ~= nil) ~= (current.x[1] ~= nil) then
    errors.raise("%s: out must have one tensor for each input", where)
  end
  current.y[0] = handle.of(where, "out", first)
  if second ~= nil then
    current.y[1] = handle.of(where, "out[2]", second)
  end
end

---The tensor that the call under way reads for an option, which may have been given as a list.
---@param options ropelab.CallOptions
---@param name "positions"|"offset"|"cu_seqlens"
---@return any # a number or nil stays as it is
function call.as_tensor(options, name)
  local value = options[name]
  return type(value) == "table" and not handle.is_tensor(value) and temporaries[name] or value
end

---Ends a call. Passing its tensors here keeps them from the collector until C has returned.
---@param ... any
function call.finish(...) -- luacheck: no unused args
  temporaries.positions, temporaries.offset, temporaries.cu_seqlens = false, false, false
end

return call
