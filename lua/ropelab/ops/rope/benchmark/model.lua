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

---@class ropelab.ModelBench
---@field phases table<string, ropelab.Params>
---@field cuda ropelab.Params[]
---@field cpu ropelab.Params[]

-- Serving rotates in place at given positions; training runs both directions out of place.
---@type ropelab.ModelBench
local LANGUAGE = {
  phases = {
    decode = { positions = "ids", inplace = true, direction = "forward", past = 4096 },
    prefill = { positions = "ids", inplace = true, direction = "forward", past = 0 },
    training = { positions = "dense", inplace = false, direction = "both", past = 0 },
  },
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

-- These models see all their tokens at once. A config holds no image's size, nor says whether the
-- tokens form a grid.
---@type ropelab.ModelBench
local SPATIAL = {
  phases = {
    inference = { inplace = true, direction = "forward" },
    training = { inplace = false, direction = "both" },
  },
  cuda = {
    { phase = "inference", positions = "grid", batch = 1, seq = 4096 },
    { phase = "inference", positions = "fractions", batch = 1, seq = 4096 },
    { phase = "inference", positions = "grid", batch = 1, seq = 32768 },
    { phase = "training", positions = "grid", batch = 4, seq = 4096 },
  },
  cpu = {
    { phase = "inference", positions = "grid", batch = 1, seq = 256 },
    { phase = "inference", positions = "fractions", batch = 1, seq = 256 },
    { phase = "training", positions = "grid", batch = 2, seq = 64 },
  },
}

---@param defaults ropelab.Params
---@param rope ropelab.Rope
---@param workload ropelab.ModelBench
---@return ropelab.Results
local function run(defaults, rope, workload)
  local wanted, on_cpu = select_values("phase", workload.phases), device.default() == "cpu"
  if on_cpu then
    io.stderr:write "The shapes are shrunk for a CPU; --set batch and seq to choose.\n"
  end
  return sweep.run {
    name = "model",
    defaults = defaults,
    points = on_cpu and workload.cpu or workload.cuda,
    where = function(point)
      return wanted[point.phase]
    end,
    case = with_shorthand(rope_case { rope = rope }, "phase", workload.phases),
    budget_us = BUDGET_US,
  }
end

---Serving and training with one model's plan, heads and dtype.
---@param path string
---@param layer_type? string
---@param tower? string
---@return ropelab.Results
function bench.model(path, layer_type, tower)
  local read = model.read("bench", path, { layer_type = layer_type, tower = tower }, "--layer-type")
  local heads, kv_heads = read.heads()
  errors.tell("%s", tostring(read.rope))
  local known, dtype = pcall(dtypes.canonical, read.dtype)
  if not (known and KERNEL_DTYPES[dtype]) then
    local said = read.dtype == nil and "no dtype" or "the dtype " .. validate.show(read.dtype)
    errors.tell("The config gives %s, so bf16 is used; --set dtype to choose.", said)
    dtype = "bf16"
  end
  local defaults = { heads = heads, kv_heads = kv_heads, dtype = dtype }
  return run(defaults, read.rope, read.spatial and SPATIAL or LANGUAGE)
end

return bench
