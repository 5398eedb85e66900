-- The sweep of `ropelab bench --model`.
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local model = require "ropelab.ops.rope.model"
local device = require "ropelab.base.device"
local positions = require "ropelab.ops.rope.sweep.positions"
local rope_case = require "ropelab.ops.rope.sweep.case"
local select_values = require "ropelab.sweep.select"
local settings = require "ropelab.base.settings"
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

---A model as every operator's sweep takes it.
---@class ropelab.BenchedModel
---@field read ropelab.Model
---@field defaults ropelab.Params its heads and its dtype
---@field workload ropelab.ModelBench
---@field wanted table<string, any> the phases that `--set` picks
---@field has_grid boolean `--set` gives its shape

---@type table<ropelab.ModelRequest, ropelab.BenchedModel>
local prepared = setmetatable({}, { __mode = "k" })

---A grid from `--set` leaves only the points on a grid, and is their length unless that is set.
---@return boolean # whether there is one
local function follow_grid()
  local set, longest = {}, 0
  for _, override in ipairs(settings.overrides) do
    set[override.name] = override.values
  end
  for _, shape in ipairs(set.grid_shape or {}) do
    longest =
      math.max(longest, validate.is_list(shape) and positions.grid_tokens { shape = shape } or 0)
  end
  if longest > 0 and not (set.seq or set.grid_prefix) then
    table.insert(settings.overrides, { name = "seq", values = { longest } })
  end
  return longest > 0
end

---Reads the model, and tells of it, once for each request.
---@param request ropelab.ModelRequest
---@return ropelab.BenchedModel
function bench.prepare(request)
  if prepared[request] then
    return prepared[request]
  end
  local options = { layer_type = request.layer_type, tower = request.tower }
  local read = model.read("bench", request.model, options, "--layer-type")
  local heads, kv_heads = read.heads()
  errors.tell("%s", tostring(read.rope))
  local known, dtype = pcall(dtypes.canonical, read.dtype)
  if not (known and KERNEL_DTYPES[dtype]) then
    local said = read.dtype == nil and "no dtype" or "the dtype " .. validate.show(read.dtype)
    errors.tell("The config gives %s, so bf16 is used; --set dtype to choose.", said)
    dtype = "bf16"
  end
  local workload = read.spatial and SPATIAL or LANGUAGE
  local wanted = select_values("phase", workload.phases)
  if device.default() == "cpu" then
    io.stderr:write "The shapes are shrunk for a CPU; --set batch and seq to choose.\n"
  end
  local defaults = { heads = heads, kv_heads = kv_heads, dtype = dtype }
  prepared[request] = {
    read = read,
    defaults = defaults,
    workload = workload,
    wanted = wanted,
    has_grid = read.spatial and follow_grid() or false,
  }
  return prepared[request]
end

---@param name string
---@param benched ropelab.BenchedModel
---@param case ropelab.Case
---@param phases table<string, ropelab.Params>
---@return ropelab.SweepOptions
function bench.sweep(name, benched, case, phases)
  return {
    name = name,
    defaults = benched.defaults,
    points = benched.workload[device.default() == "cpu" and "cpu" or "cuda"],
    where = function(point)
      return benched.wanted[point.phase] and (point.positions == "grid" or not benched.has_grid)
    end,
    case = with_shorthand(case, "phase", phases),
    budget_us = BUDGET_US,
  }
end

---Serving and training with one model's plan, heads and dtype.
---@param request ropelab.ModelRequest
---@return ropelab.SweepOptions
function bench.model(request)
  local benched = bench.prepare(request)
  return bench.sweep(
    "model",
    benched,
    rope_case { rope = benched.read.rope },
    benched.workload.phases
  )
end

return bench
