-- What an operator's inputs are filled with.
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local storage = require "ropelab.tensor.storage"

local C = require("ropelab.base.native").C

local contents = {}

local new_fill = ffi.typeof "rl_fill"

---@param tensor ropelab.Tensor
---@param fields table of an rl_fill
local function fill(tensor, fields)
  memory.call("fill", C.rl_tensor_fill, handle.of("fill", "an input", tensor), new_fill(fields))
end

---Fills a tensor where it lies, from `low` up to `high`; with integers, if its dtype is one.
---@param tensor ropelab.Tensor
---@param low number
---@param high number
---@param seed integer
function contents.uniform(tensor, low, high, seed)
  local kind = dtype.TRAITS[tensor.dtype].is_integer and C.RL_FILL_INTEGERS or C.RL_FILL_UNIFORM
  fill(tensor, { kind = kind, low = low, high = high, seed = seed })
end

local OUTLIER_SHARE, OUTLIER_SIZE = 0.01, 300

-- Each but the first is made from normal values in f32. The plainest come first.
contents.KINDS = { "ordinary", "tiny", "hundreds", "large_mean", "outliers" }

---@type table<string, fun(normal: ropelab.Tensor, options: table): ropelab.Tensor>
local SHAPERS = {
  -- Near the root of a norm's usual eps, where a wrong one shows.
  tiny = function(normal)
    return normal * 1e-3
  end,
  -- exp overflows f32 at 89, and a square overflows f16 at 256.
  hundreds = function(normal)
    return normal * 200
  end,
  large_mean = function(normal)
    return normal + 100
  end,
  outliers = function(normal, options)
    local is_outlier = create.rand(normal.shape, options):lt(OUTLIER_SHARE)
    return normal * (is_outlier:to { dtype = "f32" } * (OUTLIER_SIZE - 1) + 1)
  end,
}

---@param tensor ropelab.Tensor
---@param kind string
---@param seed integer
local function draw(tensor, kind, seed)
  local traits = dtype.TRAITS[tensor.dtype]
  if traits.is_integer then
    -- Wider integers are indices, whose range only their own `fill` knows.
    local is_narrow = traits.size == 1
    contents.uniform(
      tensor,
      is_narrow and traits.least or 0,
      is_narrow and traits.most + 1 or 1,
      seed
    )
  elseif not SHAPERS[kind] then
    fill(tensor, { kind = C.RL_FILL_NORMAL, seed = seed })
  else
    local normal = create.randn(tensor.shape, { device = tensor.device, seed = seed })
    local shaped = SHAPERS[kind](normal, { device = tensor.device, seed = seed + 2 ^ 50 })
    tensor:copy(shaped)
    storage.free { normal, shaped }
  end
end

---@param where string
---@param slot ropelab.Slot
---@param tensor ropelab.Tensor
---@param p ropelab.Params
---@param seed integer
local function call_fill(where, slot, tensor, p, seed)
  -- Unseeded constructors then repeat too, as shrinking and a line that reproduces need.
  local restore_seeds = create.use_seeds(2 ^ 34 + seed % 2 ^ 34)
  local made = finally(function()
    return slot.fill(tensor, p, seed)
  end, restore_seeds)
  if made ~= nil and made ~= tensor then
    local wanted = handle.show_list(slot.shape)
    if not handle.is_tensor(made) or handle.show_list(made.shape) ~= wanted then
      local template = "%s: the fill of %s must write its first argument, or return a tensor of %s"
      errors.raise(template, where, slot.name, wanted)
    end
    tensor:copy(made)
  end
end

---@param where string
---@param slot ropelab.Slot
---@param tensor ropelab.Tensor
---@param p ropelab.Params
---@param kind string one of KINDS, for a slot with no say of its own
---@param seed integer
function contents.fill(where, slot, tensor, p, kind, seed)
  local own = slot.fill
  if type(own) == "number" then
    tensor:fill(own)
  elseif type(own) == "table" then
    contents.uniform(tensor, own.low, own.high, seed)
  else
    draw(tensor, type(own) == "string" and own or kind, seed)
    if type(own) == "function" then
      call_fill(where, slot, tensor, p, seed)
    end
  end
end

return contents
