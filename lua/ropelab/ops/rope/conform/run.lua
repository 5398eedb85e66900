-- Holds one implementation, on one scene, to the reference, to the adjoint identity, and to leaving
-- all other memory as it was.
local arrange = require "ropelab.ops.rope.conform.arrange"
local compare = require("ropelab.check.verdict").compare
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.ops.rope.impls"
local merge = require("ropelab.base.tables").merge
local scenes = require "ropelab.ops.rope.conform.scene"
local unsupported = require("ropelab.ops.rope.apply").unsupported
local storage = require "ropelab.tensor.storage"

---@class ropelab.ConformFailure
---@field check "values"|"input"|"guard"|"adjoint"|"error" the one that failed
---@field step string the call that failed it
---@field detail string
---@field text string both of those
---@field explain? fun(): ropelab.Explanation for wrong values

---@class ropelab.Outcome
---@field count integer elements compared
---@field max_abs number
---@field max_ulp number
---@field backward boolean whether backward ran
---@field unsupported? string
---@field failure? ropelab.ConformFailure

---@class ropelab.ConformTrial
---@field scene ropelab.Scene
---@field options table of each call
---@field arithmetic ropelab.Arithmetic
---@field outcome ropelab.Outcome
---@field step string

local ROUNDINGS = { exact = 1, f32_angles = 1, dtype = 5 }
local IDENTICAL = { atol = 0 }
-- The second contents are small, so that an error of fixed size cannot hide.
local FIRST_REACH, SECOND_REACH = 2, 1e-3
local OVERLAP_ARCH = 90

local Failure = {}

---@param check string
---@param detail string
---@param explain? function
local function fail(check, detail, explain)
  error(setmetatable({ check = check, detail = detail, explain = explain }, Failure))
end

---Sets the case's config, with the widest vectors up to its wish that these tensors allow.
---@param scene ropelab.Scene
---@param options table
local function fit_config(scene, options)
  local config = merge(scene.case.configs[scene.device == "cpu" and "cpu" or "cuda"])
  local narrowest = dtype.size(scene.case.dtype)
  config.overlap = device.describe(scene.device).arch >= OVERLAP_ARCH and config.overlap or nil
  config.vector_bytes = config.vector_bytes and math.max(config.vector_bytes, narrowest)
  options.config = config
  while config.vector_bytes and config.vector_bytes > narrowest do
    local fits, message = pcall(scene.rope.config, scene.rope, scene.inputs, options)
    if fits then
      return
    elseif not tostring(message):find("vector_bytes can be at most", 1, true) then
      error(message, 0)
    end
    config.vector_bytes = config.vector_bytes / 2
  end
end

---@param tensors? ropelab.Tensor[]
---@param value number
local function fill_all(tensors, value)
  for _, tensor in ipairs(tensors or {}) do
    tensor:fill(value)
  end
end

---@param scene ropelab.Scene
---@param values ropelab.Tensor[]
local function load_inputs(scene, values)
  for i, slot in ipairs(scene.slots) do
    if values[i]:numel() > 0 then
      -- A broadcast input takes the part of its values that the rest repeats.
      slot:copy(values[i]:as_strided(slot.shape, values[i].strides))
    end
  end
end

---Fails if the call changed anything but its outputs, and puts the guards back over the operands.
---@param scene ropelab.Scene
---@param values ropelab.Tensor[]
local function check_memory(scene, values)
  for i, input in ipairs(scene.case.output ~= "inplace" and scene.inputs or {}) do
    local verdict = compare(input, values[i], IDENTICAL)
    if verdict.mismatches > 0 then
      local first = handle.show_list(verdict.worst.index)
      fail(
        "input",
        ("it changed %d of its input's elements, such as %s"):format(verdict.mismatches, first)
      )
    end
  end
  fill_all(scene.slots, arrange.GUARD)
  fill_all(scene.outputs, scenes.OUTPUT_GUARD)
  for _, buffer in ipairs(scene.buffers) do
    local verdict = compare(buffer.whole, buffer.before, IDENTICAL)
    if not verdict.ok then
      local start = storage.offset(buffer.view)
      local template = "it wrote outside its output, to %d of the elements in or around %s; one is "
        .. "at offset %d from that tensor's first"
      fail(
        "guard",
        template:format(verdict.mismatches, buffer.name, verdict.worst.index[1] - 1 - start)
      )
    end
  end
end

---Makes one call and checks it.
---@param trial ropelab.ConformTrial
---@param direction "forward"|"backward"
---@param values ropelab.Tensor[]
---@param note? string tells the call from an earlier one
---@return ropelab.Tensor[] # dense copies of the outputs
local function rotate(trial, direction, values, note)
  local scene, outcome, rope = trial.scene, trial.outcome, trial.scene.rope
  trial.step = direction .. (note or "")
  load_inputs(scene, values)
  fill_all(scene.outputs, 0 / 0)
  local results = { rope[direction](rope, scene.inputs, trial.options) }
  device.sync()
  for i, result in ipairs(results) do
    results[i] = result:clone()
  end
  check_memory(scene, values)

  local bound = { backward = direction == "backward", arithmetic = trial.arithmetic }
  local options = merge(scene.call, bound)
  local verdict = rope:check(values, results, options)
  outcome.count = outcome.count + verdict.count
  outcome.max_abs = math.max(outcome.max_abs, verdict.max_abs)
  outcome.max_ulp = math.max(outcome.max_ulp, verdict.max_ulp)
  outcome.backward = outcome.backward or bound.backward
  if not verdict.ok then
    fail("values", tostring(verdict), function()
      return rope:explain(values, results, options)
    end)
  end
  return results
end

---@param left ropelab.Tensor[]
---@param right ropelab.Tensor[]
---@return number
local function dot(left, right)
  local total = 0
  for i, tensor in ipairs(left) do
    if tensor:numel() > 0 then
      total = total + (tensor:to { dtype = "f64" } * right[i]):sum()
    end
  end
  return total
end

---<A x, g> = <x, A' g>, with g = A x: an unrelated g would leave both sides lost in the rounding.
---@param trial ropelab.ConformTrial
---@param x ropelab.Tensor[]
---@param y ropelab.Tensor[] A x
---@param z ropelab.Tensor[] A' y
local function check_adjoint(trial, x, y, z)
  trial.step = "forward and backward"
  local yy, xz = dot(y, y), dot(x, z)
  local roundoff = ROUNDINGS[trial.arithmetic] * dtype.TRAITS[x[1].dtype].roundoff + 16 * 2 ^ -24
  -- Each side is off by at most sqrt(2) roundoffs of this; a table's entries add another sqrt(2).
  local size = math.max(1, trial.scene.rope.amplitude) * math.sqrt(dot(x, x) * yy)
  if math.abs(yy - xz) > 4 * roundoff * size + 1e-7 then
    local template = "they are not each other's transpose: <A x, g> is %.9g but <x, A' g> is %.9g"
    fail("adjoint", template:format(yy, xz))
  end
end

---@param trial ropelab.ConformTrial
---@return ("forward"|"backward")[] # those that the implementation takes, in the case's order
local function supported_directions(trial)
  local scene, options = trial.scene, trial.options
  trial.outcome.unsupported = unsupported(options.impl, scene.rope, scene.inputs, options)
  if trial.outcome.unsupported then
    return {}
  elseif unsupported(options.impl, scene.rope, scene.inputs, options, true) then
    return { "forward" }
  end
  return scene.case.backward_first and { "backward", "forward" } or { "forward", "backward" }
end

---@param scene ropelab.Scene
---@return boolean
local function has_broadcast_input(scene)
  for _, memory in ipairs(scene.case.x) do
    if memory.broadcast then
      return true
    end
  end
  return false
end

---@param trial ropelab.ConformTrial
local function exercise(trial)
  local scene, options = trial.scene, trial.options
  if options.impl == "fused" and scene.case.configs and options.config == nil then
    fit_config(scene, options)
  end
  local directions = supported_directions(trial)
  if #directions == 0 then
    return
  end
  local x = scenes.draw_contents(scene, 1, FIRST_REACH)
  local y = rotate(trial, directions[1], x)
  if directions[2] and has_broadcast_input(scene) then
    rotate(trial, directions[2], x) -- such an input cannot hold y
  elseif directions[2] then
    check_adjoint(trial, x, y, rotate(trial, directions[2], y))
  end
  x = scenes.draw_contents(scene, 2, SECOND_REACH)
  for _, direction in ipairs(directions) do
    rotate(trial, direction, x, ", called again on the same tensors with new contents")
  end
end

---After a failure the scene is spoilt.
---@param scene ropelab.Scene
---@param name string the implementation
---@param config? any
---@return ropelab.Outcome
local function run(scene, name, config)
  local inplace = scene.case.output == "inplace"
  local trial = {
    scene = scene,
    options = merge(
      scene.call,
      { impl = name, config = config, out = scene.outputs, inplace = inplace }
    ),
    arithmetic = impls.arithmetic(name),
    outcome = { count = 0, max_abs = 0, max_ulp = 0, backward = false },
    step = "supports",
  }
  ---@type boolean, any
  local ok, failure = pcall(exercise, trial)
  if failure == "interrupted" then -- by Ctrl-C in the REPL
    error(failure, 0)
  elseif not ok then
    if getmetatable(failure) ~= Failure then
      failure = { check = "error", detail = tostring(failure) }
      pcall(device.sync) -- so that what it left running is not put down to the next case
    end
    failure.step, failure.text = trial.step, trial.step .. ": " .. failure.detail
    trial.outcome.failure = failure
  end
  return trial.outcome
end

return run
