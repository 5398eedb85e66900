-- assert.rope_matches.
local call = require "ropelab.ops.rope.call"
local create = require "ropelab.tensor.create"
local errors = require "ropelab.base.errors"
local finally = require "ropelab.base.finally"
local guard = require "ropelab.check.guard"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.ops.rope.impls"
local judge = require "ropelab.ops.rope.judge"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"
local reference = require "ropelab.ops.rope.reference"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

local WHERE = "assert.rope_matches"

local SECOND_CALL = "the first call was right, but not the second, on -x at the same addresses"

---@param rope ropelab.Rope
---@param name string
---@param options ropelab.CheckOptions
---@return fun(x: any, y: any)
local function by_name(rope, name, options)
  local direction = options.backward and "backward" or "forward"
  local own = {}
  for key in pairs(call.OPTIONS) do
    own[key] = options[key]
  end
  return function(x, y)
    rope[direction](rope, x, merge(own, { impl = name, out = not options.inplace and y or nil }))
  end
end

---The arguments of the calls, in storage that is not the caller's.
---@param x any
---@param options ropelab.CheckOptions
---@return any[]
local function own_arguments(x, options)
  for _, input in ipairs { call.split(WHERE, "x", x) } do
    handle.of(WHERE, "x", input)
  end
  if validate.flag(WHERE, "inplace", options.inplace) then
    if options.out ~= nil then
      errors.raise("%s: give either out or inplace, not both", WHERE)
    end
    return storage.replicate { x, x }
  elseif options.out ~= nil then
    call.split(WHERE, "out", options.out)
    return storage.replicate { x, options.out }
  end
  local args = storage.replicate { x }
  args[2] = storage.map({ x }, function(input)
    return create.empty(input.shape, { dtype = input.dtype, device = input.device })
  end)[1]
  return args
end

---New contents of the same size as the old, so that a tolerance given for those still fits.
---@param x any
local function negate(x)
  local done = {}
  for _, tensor in ipairs(storage.tensors { x }) do
    if not done[storage.identity(tensor)] then
      done[storage.identity(tensor)] = true
      local span = storage.span(tensor)
      local negated = -span
      storage.free { span:copy(negated), negated }
    end
  end
end

---@param rope ropelab.Rope
---@param x any
---@param impl string|fun(x: any, y: any)
---@param options? ropelab.CheckOptions
---@return any result a verdict, an explanation or the damage done
---@return string? context
local function rope_trial(rope, x, impl, options)
  options = merge(validate.options(WHERE, options, reference.CHECK_OPTIONS))
  local run = impl
  if type(impl) == "string" then
    validate.choice(WHERE, "y, as a name,", impl, validate.set(impls.names()))
    options.arithmetic = options.arithmetic or impls.arithmetic(impl)
    run = by_name(rope, impl, options)
  end
  ---@cast run function
  local args = own_arguments(x, options)
  local contract = {
    args = args,
    roles = options.inplace and { "inouts", "inouts" } or { [2] = "outputs" },
    names = { "x", "y" },
    constants = judge.side_inputs(rope, options),
  }
  local context
  local result = finally(function()
    return guard.with(contract, function(copies)
      local found, round = copies:twice(run, function()
        return judge.output(rope, args[1], copies.args[2], options)
      end, function()
        negate(args[1])
      end)
      context = round == 2 and not found.ok and SECOND_CALL or nil
      return found
    end)
  end, function()
    storage.free(args)
  end)
  return result, context
end

---@param rope any
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param y any the output, or what makes it: a function of x and y, or an implementation's name
---@param options? ropelab.CheckOptions
---@return boolean ok
---@return string account
local function rope_matches(rope, x, y, options)
  if not plan.is_plan(rope) then
    validate.fail(WHERE, "rope", "a plan from rl.rope", rope)
  end
  local is_impl = type(y) == "function" or type(y) == "string"
  if not is_impl and type(y) ~= "table" then
    local expected = "the output, a function(x, y) or an implementation's name"
    validate.fail(WHERE, "y", expected, y)
  end
  local result, context = (is_impl and rope_trial or judge.output)(rope, x, y, options)
  local lines = { result.reason and "FAILED: " .. result.reason or tostring(result) }
  lines[#lines + 1] = not result.cause and result.finding or nil
  lines[#lines + 1] = context
  return result.ok, table.concat(lines, "\n  ")
end

return rope_matches
