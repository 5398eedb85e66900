-- What sweeps and assertions share in judging an implementation of RoPE.
local attempt = require "ropelab.base.attempt"
local call = require "ropelab.ops.rope.call"
local plan = require "ropelab.ops.rope.plan"

local judge = {}

---What a call reads beside x, by name: its positions, and the plan's tables.
---@param rope ropelab.Rope
---@param options ropelab.CallOptions
---@return table<string, any>
function judge.side_inputs(rope, options)
  local found = plan.tables(rope) or {}
  for name in pairs(call.PLACES) do
    found[name] = options[name]
  end
  return found
end

---Checks `y`, and explains it only if it is wrong. Explaining takes far more memory than checking,
---so where it fails the verdict stands, with a `finding` that says why it has no cause.
---@param rope ropelab.Rope
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param y ropelab.Tensor|ropelab.Tensor[]
---@param options? ropelab.CheckOptions
---@return any # a verdict or an explanation
function judge.output(rope, x, y, options)
  ---@type any
  local verdict = rope:check(x, y, options)
  if verdict.ok or verdict.count == 0 or verdict.cause then
    return verdict
  end
  local explained, explanation = attempt(rope.explain, rope, x, y, options)
  if explained then
    return explanation
  end
  verdict.finding = "The search for a cause failed: " .. tostring(explanation):match "[^\n]*"
  return verdict
end

return judge
