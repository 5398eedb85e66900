-- What an operator's inputs are filled with.
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local elementwise = require "ropelab.tensor.elementwise"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local random = require "ropelab.operator.random"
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
-- Of rows that are zero, and again of those that are constant.
local FLAT_SHARE = 1 / 8

-- Each but the first is made from normal values in f32. The plainest come first.
contents.KINDS = { "ordinary", "tiny", "hundreds", "large_mean", "outliers", "sparse" }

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
  -- As ReLU and padding leave them.
  sparse = function(normal, options)
    local shape, where = normal.shape, elementwise.where
    local holed = where(create.rand(shape, options):lt(0.5), 0, normal)
    if #shape == 0 then
      return holed
    end
    shape[#shape] = 1
    local lot = create.rand(shape, { device = options.device, seed = options.seed + 2 ^ 50 })
    local level = where(lot:lt(FLAT_SHARE), 0, normal:narrow(-1, 1, 1))
    return where(lot:lt(2 * FLAT_SHARE), level, holed)
  end,
}

---Uniform values. Integers also get both ends of the range, which a wide one would seldom draw.
---@param tensor ropelab.Tensor
---@param low number
---@param high number
---@param seed integer
---@param is_refill? boolean
local function draw_range(tensor, low, high, seed, is_refill)
  contents.uniform(tensor, low, high, seed)
  if not dtype.TRAITS[tensor.dtype].is_integer then
    return
  end
  random.start(seed)
  local count = tensor:numel()
  local flat, place = tensor:view { count }, random.integer(1, count)
  -- The ends would crowd all else out of one or two elements, so those take turns.
  local is_crowded = is_refill and count <= 2
  if not is_crowded or random.chance(0.25) then
    flat:set(place % count + 1, low)
  end
  if not is_crowded then
    flat:set(place, high - 1)
  end
  flat:free()
end

---@param tensor ropelab.Tensor
---@param kind string
---@param seed integer
---@param is_refill? boolean
local function draw(tensor, kind, seed, is_refill)
  local traits = dtype.TRAITS[tensor.dtype]
  if traits.is_integer then
    -- Wider integers are indices, whose range only their own `fill` knows.
    local is_narrow = traits.size == 1
    local low, high = is_narrow and traits.least or 0, is_narrow and traits.most + 1 or 1
    draw_range(tensor, low, high, seed, is_refill)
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
---@param is_refill? boolean whether this is for a case's second call
---@return string? # the kind that it drew from, if any
function contents.fill(where, slot, tensor, p, kind, seed, is_refill)
  local own = slot.fill
  if type(own) == "number" then
    tensor:fill(own)
  elseif type(own) == "table" then
    draw_range(tensor, own.low, own.high, seed, is_refill)
  else
    kind = type(own) == "string" and own or kind
    draw(tensor, kind, seed, is_refill)
    if type(own) == "function" then
      call_fill(where, slot, tensor, p, seed)
    end
    return kind
  end
end

return contents
