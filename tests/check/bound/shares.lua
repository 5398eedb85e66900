-- Prints the figures of docs/reference/bounds.md: ropelab tests/check/bound/shares.lua
package.path = arg[0]:match "^(.*)check/bound/" .. "?.lua;" .. package.path
local helpers = require "check.bound.helpers"
local trials = require "check.bound.trials"

local LENGTHS = { 1, 2, 3, 17, 33, 257, 1000, 4096, 16385, 70001 }

print "The largest share that a right kernel uses, with its output in f32:"
for _, operator in ipairs { "sum", "rmsnorm", "softmax", "layernorm", "matmul" } do
  local most, place, seed = 0, "", 0
  for _, n in ipairs(LENGTHS) do
    for _, content in ipairs { "ordinary", "tiny", "hundreds", "shifted", "outliers" } do
      for _, dtype in ipairs { "f32", "f16", "bf16" } do
        seed = seed + 10
        local t = trials.inputs(math.min(256, math.ceil(2 ^ 17 / n)), n, content, dtype, seed)
        t.x = t.x:to { dtype = "f32" }
        local expected = helpers.expect(trials.REFERENCES[operator], t)
        for kernel, got in pairs(trials.right(operator, t)) do
          local share = helpers.judge(got, expected).worst.share
          if share > most then
            most, place = share, ("%s, %d %s %s"):format(kernel, n, content, dtype)
          end
        end
      end
    end
  end
  print(("  %-10s %.2f (%s)"):format(operator, most, place))
end

print "The share that a wrong kernel uses on 32 rows of f32, at widths 128 and 4096:"
for _, wrong in ipairs(trials.WRONG) do
  local fault, operator, content, kernel = unpack(wrong)
  local shares = {}
  for i, n in ipairs { 128, 4096 } do
    local t = trials.inputs(32, n, content, "f32", n)
    shares[i] = helpers.judge(kernel(t), helpers.expect(trials.REFERENCES[operator], t)).worst.share
  end
  print(("  %-8s %-24s %9.3g %9.3g"):format(operator, fault, unpack(shares)))
end
