-- Runs an implementation of RoPE for assert.rope_matches: poisoned, guarded and twice.
local call = require "ropelab.rope.call"
local create = require "ropelab.tensor.create"
local errors = require "ropelab.errors"
local finally = require "ropelab.finally"
local guarded = require "ropelab.guarded"
local handle = require "ropelab.tensor.handle"
local impls = require "ropelab.rope.impls"
local judge = require "ropelab.rope.judge"
local merge = require("ropelab.tables").merge
local reference = require "ropelab.rope.reference"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.validate"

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
    return guarded.with(contract, function(copies)
      local first = copies:call(run) or judge.output(rope, args[1], copies.args[2], options)
      if not first.ok then
        return first
      end
      negate(args[1])
      local second = copies:call(run) or judge.output(rope, args[1], copies.args[2], options)
      context = not second.ok and SECOND_CALL or nil
      return second
    end)
  end, function()
    storage.free(args)
  end)
  return result, context
end

return rope_trial
