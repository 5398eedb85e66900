-- Derives a tolerance by carrying an error bound through a reference's own operations.
-- docs/reference/bounds.md gives the rules.
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local finally = require "ropelab.base.finally"
local handle = require "ropelab.tensor.handle"
local rounding = require "ropelab.check.bound.rounding"
local scratch = require "ropelab.check.bound.scratch"
local standin = require "ropelab.check.bound.standin"
local steps = require "ropelab.check.bound.steps"
local validate = require "ropelab.base.validate"

require "ropelab.check.bound.class"

---@class ropelab.Expected
---@field want ropelab.Tensor f64, or of an integer dtype
---@field bound? ropelab.Tensor f64, of the same shape; nil if the result is exact
---@field criterion string
---@field overflow? string the first step of the reference that passed the range of f64
---@field is_sparse? boolean the inputs were given zeros and constant rows, which may be poles

---@class ropelab.BoundOptions
---@field arithmetic? "exact"|"dtype"
---@field dtype? string what "dtype" lets each step be rounded to

local bound = { judge = require "ropelab.check.bound.judge" }

local OPTIONS = validate.set { "arithmetic", "dtype" }
local ARITHMETICS = validate.set { "exact", "dtype" }

---@param where string
---@param name any
---@return ropelab.DtypeTraits
local function floating(where, name)
  local traits = dtype.TRAITS[dtype.name(dtype.id(name, where))]
  if traits.is_integer then
    validate.fail(where, "the dtype to round to", "a floating one", name)
  end
  return traits
end

---A GPU if an input is on one, since the reference is fastest there.
---@param where string
---@param inputs table<string, ropelab.Tensor>
---@return string
local function device_for(where, inputs)
  local chosen
  for _, name in ipairs(validate.sorted_keys(inputs)) do
    handle.of(where, name, inputs[name])
    chosen = (not chosen or chosen == "cpu") and inputs[name].device or chosen
  end
  return chosen or "cpu"
end

---Makes stand-ins of the tensors that a reference constructs. The library's own stay plain.
---@param tensor ropelab.Tensor
---@param caller string the chunk that called the constructor
---@return any
local function adopt(tensor, caller)
  if errors.is_library(caller) then
    return tensor
  end
  local made = standin.of_tensor(tensor, true)
  if tensor.dtype == "f64" then -- a kernel has these constants in f32
    made._cell.error = steps.may_round(made, dtype.TRAITS.f32)._cell.error
  end
  tensor:free()
  return made
end

---@param where string
---@param results any what the reference returned
---@param criterion string
---@return table<string, ropelab.Expected>
local function expectations(where, results, criterion)
  if type(results) ~= "table" or standin.is(results) or handle.is_tensor(results) then
    local text = "%s: the reference must return a table of its outputs by name, got %s"
    errors.raise(text, where, standin.is(results) and "a tensor" or validate.show(results))
  end
  local expected = {}
  for name, result in pairs(results) do
    if not (standin.is(result) or handle.is_tensor(result) or type(result) == "number") then
      local title = "the reference's result " .. validate.show(name)
      validate.fail(where, title, "a tensor or a number", result)
    end
    result = standin.of(where, result)
    scratch.scope(function()
      local lost = standin.error(result)
      expected[name] = {
        want = result._value:to {},
        bound = lost and lost:to {},
        criterion = criterion,
        overflow = standin.run.overflow,
      }
    end)
  end
  return expected
end

-- LuaJIT raises these itself, with no metamethod to ask.
local COMPARE = "compare tensors with lt, le, gt or ge, as in x:gt(0), and choose with rl.where"
local HINTS = {
  ["attempt to compare number with table"] = COMPARE,
  ["attempt to compare table with number"] = COMPARE,
  ["attempt to compare two table values"] = COMPARE,
  ["number expected, got table"] = "in place of math's functions, a tensor has methods: x:sqrt()",
}

---@param reference fun(t: table<string, any>): table
---@param t table<string, any>
---@return any
local function call_with_hints(reference, t)
  ---@type boolean, any
  local ok, result = pcall(reference, t)
  if ok then
    return result
  end
  for text, hint in pairs(type(result) == "string" and HINTS or {}) do
    result = result:find(text, 1, true) and result .. "; " .. hint or result
  end
  error(result, 0)
end

---Calls a reference with stand-ins for the inputs, which it leaves as they are.
---@param where string
---@param reference fun(t: table<string, any>): table
---@param inputs table<string, ropelab.Tensor>
---@param options? ropelab.BoundOptions
---@return table<string, ropelab.Expected>
function bound.evaluate(where, reference, inputs, options)
  options = validate.options(where, options, OPTIONS)
  local arithmetic = options.arithmetic or "exact"
  validate.choice(where, "arithmetic", arithmetic, ARITHMETICS)
  local format = arithmetic == "dtype" and floating(where, options.dtype) or nil
  local outer, outer_adopt = standin.run, create.adopt
  ---@type ropelab.Run
  local run = {
    device = device_for(where, inputs),
    format = format and format.roundoff > rounding.U and format or nil,
    made = setmetatable({}, { __mode = "k" }),
  }
  standin.run, create.adopt = run, adopt
  return finally(function()
    local t = {}
    for name, tensor in pairs(inputs) do
      t[name] = standin.of_tensor(tensor, false)
    end
    local criterion = ("the bound for %s arithmetic"):format(format and format.name or "exact")
    return expectations(where, call_with_hints(reference, t), criterion)
  end, function()
    standin.run, create.adopt = outer, outer_adopt
    for made in pairs(run.made) do
      standin.free(made)
    end
  end)
end

---@param expected table<string, ropelab.Expected>
function bound.free(expected)
  for _, one in pairs(expected) do
    one.want:free()
    if one.bound then
      one.bound:free()
    end
  end
end

---In an operator's reference, allows a kernel to round a value to `dtype` at this place, or not to.
---Elsewhere it returns the tensor as it is.
---@param value ropelab.Tensor|number
---@param name string a floating dtype, or "tf32", which may also be truncated
---@return ropelab.Tensor
function bound.may_round(value, name)
  local where = "rl.may_round"
  local format = name == "tf32" and rounding.TF32 or floating(where, name)
  if not (standin.is(value) or type(value) == "number") then
    handle.of(where, "value", value)
  end
  if not (standin.run or standin.is(value)) then
    return value --[[@as any]]
  end
  return steps.may_round(standin.of(where, value), format)
end

return bound
