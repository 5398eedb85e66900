-- Two right f32 results that fail allclose's default tolerances against each other, and why.
local rl = require "ropelab"

local ALLCLOSE = { atol = 1e-8, rtol = 1e-5 }

local rope = rl.rope { head_dim = 128 }
local x = rl.randn({ 2, 256, 16, 128 }, { seed = 1 })
local fused = rope:forward(x)

-- The same rotation from correctly rounded tables, an operation at a time.
local cos, sin = rope:tables(256)
local eager = rope:with({ cos = cos, sin = sin }):forward(x, { impl = "unfused" })

print("fused against f64:", rope:check(x, fused))
print("eager against f64:", rope:check(x, eager))
print()
print("allclose(fused, eager):", rl.compare(fused, eager, ALLCLOSE))
print()
print(rope:explain(x, fused, ALLCLOSE))
