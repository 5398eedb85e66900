-- Hands a prologue's call to C.
local calls = require "ropelab.ops.prologue.call"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local plan = require "ropelab.ops.prologue.plan"
local rope_call = require "ropelab.ops.rope.call"
local ropes = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

local native = {}

local FIELDS = { "x", "weight", "bias", "dy", "dx", "dweight", "dbias" }

-- One struct serves every call, since C never calls back.
---@type any
local current = ffi.new "rl_prologue_call"
local CALL_BYTES = ffi.sizeof "rl_prologue_call" --[[@as integer]]

---@param where string
---@param output any an rl_prologue_output
---@param t table
---@param name string
---@param scale_name string
local function set_output(where, output, t, name, scale_name)
  local scale = t[scale_name]
  output.tensor = t[name] and handle.of(where, name, t[name])
  if type(scale) == "number" then
    output.scale = validate.positive(where, scale_name, scale)
  elseif scale ~= nil then
    output.scales = handle.operand(where, scale_name, scale)
  end
end

---@param where string
---@param call ropelab.PrologueCall
---@param config any
---@param c_function function
---@param ... any its arguments after the call
function native.invoke(where, call, config, c_function, ...)
  local state, t = plan.state(where, call.prologue), call.t
  ffi.fill(current, CALL_BYTES)
  for i, x in ipairs(plan.TENSORS) do
    local names, part = calls.NAMES[x], current.tensor[i - 1]
    for _, field in ipairs(FIELDS) do
      local name = names[field]
      part[field] = t[name] and handle.of(where, name, t[name])
    end
    set_output(where, part.y, t, names.out, names.scale)
    set_output(where, part.cache, t, names.cache, names.cache_scale)
    if not (t[names.out] or t[names.cache] or t[names.dy] or t[names.scale]) then
      part.x = nil
    end
  end
  current.slots = t.slots and handle.of(where, "slots", t.slots)
  current.cache_layout = call.layout == "hnd" and C.RL_CACHE_HND or C.RL_CACHE_NHD
  local rotation = rope_call.start(where, state.rope, t.q or t.k or t.v, nil, call.places)
  rotation.backward, current.rotation = call.backward, rotation
  if config ~= nil then
    rope_call.set_config(where, config)
  end
  memory.call(where, c_function, ropes.state(where, state.rope).native, state.native, current, ...)
  rope_call.finish(call)
end

---@param where string
---@param call ropelab.PrologueCall
function native.run(where, call)
  native.invoke(where, call, call.config, C.rl_prologue_apply)
end

---Checks a call as running it would.
---@param where string
---@param call ropelab.PrologueCall
---@param config? table
---@return any # an rl_prologue_choice
function native.choose(where, call, config)
  local choice = ffi.new "rl_prologue_choice"
  native.invoke(where, call, config, C.rl_prologue_choose, choice)
  return choice
end

return native
