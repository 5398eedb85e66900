-- Freivalds' test of c = a b: multiply both sides by a random vector, in f64. Every element of c
-- counts toward it, yet it takes only as long as reading the matrices.
local rl = require "ropelab"

---@param a ropelab.Tensor [m, k], of values near 1 in size
---@param b ropelab.Tensor [k, n], likewise
---@param c ropelab.Tensor [m, n]
---@return ropelab.Verdict
return function(a, b, c)
  local k, n = unpack(b.shape)
  local probe = rl.rand({ n }, { dtype = "f64", device = b.device, low = 1, high = 2 })
  -- An f32 sum of k products is off by about k roundoffs, and n such errors add as a random walk.
  local atol = 16 * 2 ^ -24 * k * math.sqrt(n)
  return rl.compare((c * probe):sum(2), (a * (b * probe):sum(2)):sum(2), { atol = atol })
end
