-- The sweep of `ropelab bench --model`.
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local model = require "ropelab.ops.rope.model"
local device = require "ropelab.base.device"
local rope_case = require "ropelab.ops.rope.sweep.case"
local sweep = require "ropelab.sweep"
local select_values = require "ropelab.sweep.select"
local validate = require "ropelab.base.validate"
local with_shorthand = require "ropelab.sweep.shorthand"

local bench = {}

local BUDGET_US = 50000
local KERNEL_DTYPES = validate.set { "f32", "f16", "bf16" }

-- Serving rotates in place at given positions; training runs both directions out of place.
local PHASES = {
  decode = { positions = "ids", inplace = true, direction = "forward", past = 4096 },
  prefill = { positions = "ids", inplace = true, direction = "forward", past = 0 },
  training = { positions = "dense", inplace = false, direction = "both", past = 0 },
}

local SIZES = {
  cuda = {
    { phase = "decode", batch = 1, seq = 1 },
    { phase = "decode", batch = 64, seq = 1 },
    { phase = "prefill", batch = 1, seq = 2048 },
    { phase = "prefill", batch = 1, seq = 8192 },
    { phase = "training", batch = 4, seq = 4096 },
  },
  cpu = {
    { phase = "decode", batch = 1, seq = 1 },
    { phase = "decode", batch = 16, seq = 1 },
    { phase = "prefill", batch = 1, seq = 256 },
    { phase = "training", batch = 2, seq = 128 },
  },
}

---@param defaults ropelab.Params
---@param rope ropelab.Rope
---@return ropelab.Results
local function run(defaults, rope)
  local wanted, on_cpu = select_values("phase", PHASES), device.default() == "cpu"
  if on_cpu then
    io.stderr:write "The shapes are shrunk for a CPU; --set batch and seq to choose.\n"
  end
  return sweep.run {
    name = "model",
    defaults = defaults,
    points = on_cpu and SIZES.cpu or SIZES.cuda,
    where = function(point)
      return wanted[point.phase]
    end,
    case = with_shorthand(rope_case { rope = rope }, "phase", PHASES),
    budget_us = BUDGET_US,
  }
end

---Decode, prefill and training with one model's plan, heads and dtype.
---@param path string
---@param layer_type? string
---@return ropelab.Results
function bench.model(path, layer_type)
  local read = model.read("bench", path, { layer_type = layer_type }, "--layer-type")
  local heads, kv_heads = read.heads()
  errors.tell("%s", tostring(read.rope))
  local known, dtype = pcall(dtypes.canonical, read.dtype)
  if not (known and KERNEL_DTYPES[dtype]) then
    local said = read.dtype == nil and "no dtype" or "the dtype " .. validate.show(read.dtype)
    errors.tell("The config gives %s, so bf16 is used; --set dtype to choose.", said)
    dtype = "bf16"
  end
  return run({ heads = heads, kv_heads = kv_heads, dtype = dtype }, read.rope)
end

return bench
