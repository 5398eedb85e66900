-- Right and wrong kernels, and the share of the bound that each uses.
local helpers = require "check.bound.helpers"
local kernels = require "check.bound.kernels"

local trials = {}

local KEEP, EPS = { keep = true }, 1e-6

trials.REFERENCES = {
  sum = function(t)
    return t.x:sum(-1, KEEP)
  end,
  rmsnorm = function(t)
    return t.x * ((t.x * t.x):mean(-1, KEEP) + EPS):rsqrt()
  end,
  softmax = function(t)
    local powers = (t.x - t.x:max(-1, KEEP)):exp()
    return powers / powers:sum(-1, KEEP)
  end,
  layernorm = function(t)
    local centred = t.x - t.x:mean(-1, KEEP)
    return centred / ((centred ^ 2):mean(-1, KEEP) + EPS):sqrt()
  end,
  matmul = function(t)
    return t.x:matmul(t.w:transpose(1, 2))
  end,
}

local function run(operator, t, add)
  if operator == "matmul" then
    return kernels.matmul(t.x, t.w, add)
  end
  return kernels[operator](t.x, add, EPS)
end

-- The outputs of each right kernel, by name.
function trials.right(operator, t)
  local outputs = {}
  for order, add in pairs(kernels.ORDERS) do
    outputs[order] = run(operator, t, add)
  end
  outputs.online = operator == "softmax" and kernels.online_softmax(t.x) or nil
  outputs.welford = operator == "layernorm" and kernels.welford_layernorm(t.x, EPS) or nil
  outputs.truncating = operator == "matmul" and run(operator, t, kernels.truncating) or nil
  return outputs
end

function trials.inputs(rows, n, content, dtype, seed)
  return {
    x = helpers.draw({ rows, n }, content, dtype, seed),
    w = helpers.draw({ 2, n }, content, dtype, seed + 3),
  }
end

local lanes = kernels.ORDERS.lanes

local function short(terms, n)
  return lanes(terms, n - 1)
end

-- A name, the operator, the content that shows the fault, and the kernel.
trials.WRONG = {
  {
    "N - 1 for N",
    "rmsnorm",
    "ordinary",
    function(t)
      return kernels.rmsnorm(t.x, lanes, EPS, 1)
    end,
  },
  {
    "an eps of 1e-5 for 1e-6",
    "rmsnorm",
    "tiny",
    function(t)
      return kernels.rmsnorm(t.x, lanes, 1e-5)
    end,
  },
  {
    "1% off",
    "softmax",
    "ordinary",
    function(t)
      return kernels.softmax(t.x, function(terms, n)
        return lanes(terms, n) / 1.01
      end)
    end,
  },
  {
    "all zeros",
    "softmax",
    "ordinary",
    function(t)
      return t.x * 0
    end,
  },
}

for _, operator in ipairs { "sum", "rmsnorm", "softmax", "matmul" } do
  for _, fault in ipairs {
    { "a dropped last term", short },
    { "an f16 accumulator", kernels.NARROW.f16 },
    { "a bf16 accumulator", kernels.NARROW.bf16 },
  } do
    local function kernel(t)
      return run(operator, t, fault[2])
    end
    table.insert(trials.WRONG, { fault[1], operator, "ordinary", kernel })
  end
end

return trials
