-- What the specs of bounds share.
local bound = require "ropelab.check.bound"
local rl = require "ropelab"

local helpers = {}

-- Each kind of content, from f32 values that are normal.
helpers.CONTENTS = {
  ordinary = function(x)
    return x
  end,
  tiny = function(x)
    return x * 1e-3
  end,
  hundreds = function(x)
    return x * 300
  end,
  shifted = function(x)
    return x + 100
  end,
  outliers = function(x, seed)
    local chosen = rl.rand(x.shape, { device = x.device, seed = seed + 1 }):lt(0.01)
    local scale = rl.rand(x.shape, { device = x.device, seed = seed + 2, low = 100, high = 1000 })
    return rl.where(chosen, x * scale, x)
  end,
}

function helpers.draw(shape, content, dtype, seed, device)
  local normal = rl.randn(shape, { device = device or "cpu", seed = seed })
  return helpers.CONTENTS[content](normal, seed):to { dtype = dtype }
end

function helpers.tensor(values, dtype)
  return rl.tensor(values, { dtype = dtype, device = "cpu" })
end

-- What is expected of a reference that returns one tensor.
function helpers.expect(reference, inputs, options)
  return bound.evaluate("test", function(t)
    return { y = reference(t) }
  end, inputs, options).y
end

function helpers.judge(got, expected, before)
  return bound.judge("test", got, expected, before)
end

return helpers
