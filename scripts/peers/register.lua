-- Registers one of adapters.py's peers with rl.register_rope. Load this file, and call it with the
-- peer's name. It gives true, or false and why the peer is absent.
local rl = require "ropelab"

local name = ...

local has_python, describe = pcall(rl.python, "adapters.py:describe")
if not has_python then
  return false, describe
end
local peer, why_absent = describe(name, rl.default_device())
if not peer then
  return false, why_absent
end

rl.register_rope(name, {
  joint = true,
  arithmetic = peer.arithmetic,
  supports = peer.supports,
  prepare = peer.prepare,
  forward = function(xs, ys, problem, rotate)
    rotate(xs, ys, problem.positions, false)
  end,
  backward = peer.has_backward and function(dys, dxs, problem, rotate)
    rotate(dys, dxs, problem.positions, true)
  end or nil,
})
return true
