-- Keeps specs tagged #cuda from running where there is no GPU.
local gpu = require "ropelab.testing.gpu"

local cuda_tag = { skipped = 0 }

local FIXTURES =
  { "strict_setup", "strict_teardown", "lazy_setup", "lazy_teardown", "before_each", "after_each" }

---@param name any
---@return boolean
local function lacks_its_gpu(name)
  return type(name) == "string" and name:find "#cuda%f[^%w_]" ~= nil and gpu.why_missing() ~= nil
end

---@param busted table
function cuda_tag.attach(busted)
  local blocked_depth = 0 -- how many of the enclosing `describe` blocks lack their GPU

  for event, step in pairs { start = 1, ["end"] = -1 } do
    busted.subscribe({ "describe", event }, function(block)
      blocked_depth = blocked_depth + (lacks_its_gpu(block.name) and step or 0)
      return nil, true
    end, { priority = 1 })
  end

  -- A subscriber that answers false keeps busted from registering the block.
  for _, fixture in ipairs(FIXTURES) do
    busted.subscribe({ "register", fixture }, function()
      return nil, blocked_depth == 0
    end, { priority = 1 })
  end

  local replacing = false
  busted.subscribe({ "register", "it" }, function(name, _, trace, attributes)
    if replacing or blocked_depth == 0 and not lacks_its_gpu(name) then
      return nil, true
    end
    local complaint = gpu.unmet_requirement()
    cuda_tag.skipped = cuda_tag.skipped + (complaint and 0 or 1)
    replacing = true
    busted.publish({ "register", complaint and "it" or "pending" }, name, function()
      busted.fail(("%s:%d: %s"):format(trace.short_src, trace.currentline, complaint), 0)
    end, trace, attributes)
    replacing = false
    return nil, false
  end, { priority = 1 })
end

return cuda_tag
