-- Builds a case from random_case.lua on a device, and holds every implementation to the reference,
-- to the adjoint identity, and to leaving all other memory as it was.
local cases = require "support.rope_cases"
local rl = require "ropelab"

local ROUNDOFF = { f32 = 2 ^ -24, f16 = 2 ^ -11, bf16 = 2 ^ -8 }
local ROUNDINGS = { exact = 1, dtype = 5 }
local ELEMENT_BYTES = { f32 = 4, f16 = 2, bf16 = 2 }

local function copy(source)
  local result = {}
  for key, value in pairs(source) do
    result[key] = value
  end
  return result
end

local function map(values, transform)
  local result = {}
  for key, value in ipairs(values) do
    result[key] = transform(value, key)
  end
  return result
end

-- Makes a described tensor inside a guarded buffer, and remembers what the buffer holds.
local function build(scene, name, wanted)
  local sizes, memory = copy(wanted.sizes), wanted.memory
  if memory.broadcast then
    sizes[memory.broadcast] = 1
  end
  local seed = scene.case.seed * 16 + #scene.buffers
  local options = { dtype = wanted.dtype, device = scene.device, seed = seed }
  local view, buffer = cases.place(wanted.axes, sizes, memory, options)
  if wanted.values then
    view:copy(rl.tensor(wanted.values, { dtype = wanted.dtype, device = scene.device }))
  elseif wanted.low and not ROUNDOFF[wanted.dtype] then
    view:copy(rl.randint(view.shape, wanted.low, wanted.high, options))
  elseif wanted.low then
    options.low, options.high = wanted.low, wanted.high
    view:copy(rl.rand(view.shape, options))
  end
  table.insert(scene.buffers, { name = name, now = buffer, before = buffer:clone() })
  return view:expand(cases.shape(wanted.axes, wanted.sizes))
end

local function build_options(scene, described)
  local options = copy(described)
  for _, key in ipairs(require("ropelab.validate").sorted_keys(described)) do
    if type(options[key]) == "table" and options[key].axes then
      options[key] = build(scene, key, options[key])
    end
  end
  return options
end

local function build_operand(scene, side, index, heads)
  local case, low = scene.case, side == "x" and -2 or nil
  return build(scene, ("%s[%d]"):format(side, index), {
    axes = case.plan.layout,
    sizes = { b = case.batch, s = case.seq, t = case.seq, h = heads, d = case.plan.head_dim },
    dtype = case.dtype,
    memory = case[side][index],
    low = low,
    high = 2,
  })
end

local function build_operands(scene, side)
  local case, heads = scene.case, scene.case.heads
  if side == "x" and case.v_heads then
    local qkv = build_operand(scene, side, 1, heads[1] + heads[2] + case.v_heads)
    local dim = case.plan.layout:find "h"
    return { qkv:narrow(dim, 1, heads[1]), qkv:narrow(dim, heads[1] + 1, heads[2]) }
  end
  return map(heads, function(count, index)
    return build_operand(scene, side, index, count)
  end)
end

-- The case's config, with the widest vectors up to its wish that these tensors allow.
local function fit_config(scene, inputs, call)
  local config = copy(scene.case.configs[scene.device])
  local narrowest = ELEMENT_BYTES[scene.case.dtype]
  config.overlap = scene.can_overlap and config.overlap or nil
  config.vector_bytes = config.vector_bytes and math.max(config.vector_bytes, narrowest)
  call.config = config
  while config.vector_bytes and config.vector_bytes > narrowest do
    local fits, message = pcall(scene.rope.config, scene.rope, inputs, call)
    if fits then
      return
    end
    assert(message:find("vector_bytes can be at most", 1, true), message)
    config.vector_bytes = config.vector_bytes / 2
  end
end

local function clone(tensor)
  return tensor:clone()
end

local function assign(targets, sources)
  for i, target in ipairs(targets) do
    target:copy(sources[i])
  end
end

-- Rotates `inputs`, which hold `values`, checks the result, and gives a dense copy of it.
local function rotate(scene, impl, backward, inputs, values)
  local rope, call, direction = scene.rope, copy(scene.call), backward and "backward" or "forward"
  scene.step = impl .. " " .. direction
  call.impl, call.out, call.inplace = impl, scene.outputs, scene.case.output == "inplace"
  if impl == "fused" and scene.case.configs then
    fit_config(scene, inputs, call)
  end
  local results = { rope[direction](rope, inputs, call) }
  call.backward, call.arithmetic = backward, cases.ARITHMETIC[impl]
  local verdict = rope:check(values, results, call)
  if not verdict.ok then
    error(tostring(verdict), 0)
  end
  if scene.case.output == "new" then
    return results
  end
  results = map(results, clone)
  if scene.outputs then
    assign(scene.outputs, scene.blanks)
  end
  return results
end

local function dot(left, right)
  local total = 0
  for i, tensor in ipairs(left) do
    if tensor:numel() > 0 then
      total = total + (tensor:to { dtype = "f64" } * right[i]):sum()
    end
  end
  return total
end

-- <A x, g> = <x, A' g>, with g = A x: an unrelated g would leave both sides lost in the rounding.
local function assert_adjoint(scene, impl, y, z)
  local yy, xz = dot(y, y), dot(scene.values, z)
  local roundoff = ROUNDINGS[cases.ARITHMETIC[impl]] * ROUNDOFF[scene.case.dtype] + 16 * 2 ^ -24
  -- Each side is off by at most sqrt(2) roundoffs of this; a table's entries add another sqrt(2).
  local size = math.max(1, scene.rope.amplitude) * math.sqrt(scene.xx * yy)
  if not (math.abs(yy - xz) <= 4 * roundoff * size + 1e-7) then -- luacheck: ignore 581
    error(("the adjoint identity fails: %.9g against %.9g"):format(yy, xz), 0)
  end
end

local function run_impl(scene, impl)
  local case, inputs = scene.case, scene.inputs
  local y = rotate(scene, impl, case.backward_first, inputs, scene.values)
  -- In place, the inputs now hold y.
  local z =
    rotate(scene, impl, not case.backward_first, case.output == "inplace" and inputs or y, y)
  scene.step = impl
  assert_adjoint(scene, impl, y, z)
  if case.output == "inplace" then
    assign(inputs, scene.values)
  end
  for _, buffer in ipairs(scene.buffers) do
    local verdict = rl.compare(buffer.now, buffer.before, { atol = 0 })
    if not verdict.ok then
      error(("wrote outside its output, in the buffer of %s: %s"):format(buffer.name, verdict), 0)
    end
  end
end

local function run(scene)
  local case = scene.case
  scene.rope = rl.rope(build_options(scene, case.plan))
  scene.call = build_options(scene, case.call)
  scene.inputs = build_operands(scene, "x")
  scene.values = map(scene.inputs, clone)
  scene.xx = dot(scene.values, scene.values)
  if case.output == "out" then
    scene.outputs = build_operands(scene, "y")
    scene.blanks = map(scene.outputs, clone)
  end
  for _, impl in ipairs(cases.IMPLS) do
    run_impl(scene, impl)
  end
end

-- Gives nil, or what went wrong along with the seed and the case. `device` is "cpu" or "cuda".
return function(case, device)
  local scene = { case = case, device = device, buffers = {}, step = "building" }
  scene.can_overlap = device == "cuda" and cases.can_overlap()
  local ok, problem = pcall(run, scene)
  if not ok then
    return ("seed %d, %s: %s\n%s"):format(case.seed, scene.step, problem, cases.describe(case))
  end
end
