-- Registers one of the adapters' peers. Load this file, and call it with the peer's name. It gives
-- true, or false and why the peer is absent. Options, as a second argument:
--   operator        "rope", the default, or "prologue"
--   even_if_absent  an absent peer is registered too, and declines every problem
local rl = require "ropelab"

local name, options = ...
options = options or {}
local is_prologue = options.operator == "prologue"

local adapters = is_prologue and "prologue_adapters.py" or "adapters.py"
local has_python, describe = pcall(rl.python, adapters .. ":describe")
local found, why_absent = nil, describe
if has_python then
  found, why_absent = describe(name, rl.default_device())
end
if not (found or options.even_if_absent) then
  return false, why_absent
end

local peer = found
  or {
    has_backward = true,
    supports = function()
      return false, why_absent
    end,
  }
local definition =
  { arithmetic = peer.arithmetic, supports = peer.supports, prepare = peer.prepare }

if is_prologue then
  function definition.run(t, problem, run)
    run(t, problem.places.positions)
  end
  definition.backward = peer.has_backward and definition.run or nil
  rl.prologue({ rope = rl.rope { head_dim = 2 } }):register(name, definition) -- for every prologue
else
  definition.joint = true
  function definition.forward(xs, ys, problem, rotate)
    rotate(xs, ys, problem.positions, false)
  end
  definition.backward = peer.has_backward
      and function(dys, dxs, problem, rotate)
        rotate(dys, dxs, problem.positions, true)
      end
    or nil
  rl.register_rope(name, definition)
end
return found ~= nil, why_absent
