local devices = require "support.devices"
local faulty = require "support.faulty_rope"
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"
local support = require "support"

-- Multiplies the number of random calls for each mistake.
local ROUNDS = support.setting("ROPELAB_EXPLAIN_ROUNDS", 1, 1)
local LAYOUTS = { "bshd", "sbhd", "bhsd" }

local function pick(list)
  return list[math.random(#list)]
end

local function log_uniform(low, high)
  return low * (high / low) ^ math.random()
end

-- A random right call, and its input.
local function draw(device, seed, fixed)
  math.randomseed(seed)
  local head_dim = pick { 16, 32, 64, 80 }
  local plan = merge({
    head_dim = head_dim,
    rotary_dim = pick { head_dim, head_dim, head_dim / 2 },
    pairing = pick { "half", "interleaved" },
    layout = pick(LAYOUTS),
    base = pick { 1e4, 5e5, 1e6 },
  }, fixed.plan or {})
  local call = { offset = fixed.offset or pick { 0, 0, 77, 4000 }, backward = math.random() < 0.3 }
  local sizes, shape = { b = 2, s = math.random(9, 24), h = math.random(3, 5), d = head_dim }, {}
  for letter in plan.layout:gmatch "." do
    shape[#shape + 1] = sizes[letter]
  end
  local dtype = fixed.dtype or pick { "f32", "f16", "bf16" }
  return plan, call, rl.randn(shape, { dtype = dtype, device = device, seed = seed })
end

-- Each gives the mistake, and the value to find with its relative tolerance.
local MISTAKES = {
  pairing = function(plan)
    local other = plan.pairing == "half" and "interleaved" or "half"
    return { pairing = other }, other
  end,
  direction = function(_, call)
    return { backward = not call.backward }
  end,
  layout = function(plan)
    local other = LAYOUTS[({ bshd = 1, sbhd = 2, bhsd = 0 })[plan.layout] + 1]
    return { layout = other }, other
  end,
  offset = function(_, call)
    local offset = call.offset + math.ceil(log_uniform(0.5, 1e5)) * pick { 1, 1, -1 }
    return { offset = offset }, offset
  end,
  base = function(plan)
    local base = plan.base * log_uniform(1.2, 300) ^ pick { 1, -1 }
    return { base = base }, base, 2e-3
  end,
  rotary_dim = function(plan)
    local width = 2 * math.random(1, plan.head_dim / 2 - 1)
    width = width >= plan.rotary_dim and width + 2 or width
    return { rotary_dim = width }, width
  end,
  amplitude = function()
    local amplitude = log_uniform(1.02, 4) ^ pick { 1, -1 }
    return { amplitude = amplitude }, amplitude, 1e-3
  end,
}

local function expect(explanation, cause, value, tolerance)
  assert.equal(cause, explanation.cause, tostring(explanation))
  if tolerance then
    assert.near(value, explanation.value, value * tolerance)
  elseif value then
    assert.equal(value, explanation.value, tostring(explanation))
  end
  assert.equal(cause == "correct", explanation.ok)
end

for device, title in devices.each "rope:explain" do
  local function explain(seed, fixed, mistake)
    local plan, call, x = draw(device, seed, fixed)
    local how, value, tolerance = mistake, nil, nil
    if type(mistake) == "function" then
      how, value, tolerance = mistake(plan, call)
    end
    local y = faulty(x, merge(plan, call, fixed.how or {}, how))
    return rl.rope(plan):explain(x, y, call), value, tolerance
  end

  describe(title, function()
    for _, cause in ipairs(require("ropelab.base.validate").sorted_keys(MISTAKES)) do
      it("finds a wrong " .. cause, function()
        for seed = 1, 12 * ROUNDS do
          local explanation, value, tolerance = explain(seed, {}, MISTAKES[cause])
          expect(explanation, cause, value, tolerance)
        end
      end)

      it(("finds a wrong %s behind PyTorch's rounding"):format(cause), function()
        for seed = 1, 6 * ROUNDS do
          local dtype = ({ "f32", "f16", "bf16" })[seed % 3 + 1]
          local fixed = { dtype = dtype, how = { f32_angles = true, math_dtype = dtype } }
          local explanation, value, tolerance = explain(seed, fixed, MISTAKES[cause])
          expect(explanation, cause, value, tolerance and 5 * tolerance)
        end
      end)
    end

    for _, row in ipairs {
      { "f32_angles", { offset = 100000 }, { f32_angles = true }, { "f32", "f16", "bf16" } },
      { "position_precision", { offset = 300 }, { position_dtype = "bf16" }, { "f32", "bf16" } },
      { "position_precision", { offset = 3000 }, { position_dtype = "f16" }, { "f32", "f16" } },
      { "position_precision", { offset = 2 ^ 24 }, { position_dtype = "f32" }, { "f32" } },
      { "low_precision_math", {}, { math_dtype = "bf16" }, { "f32", "f16", "bf16" } },
      { "low_precision_math", {}, { math_dtype = "f16" }, { "f32", "f16" } },
      { "low_precision_math", { offset = 900 }, { frequency_dtype = "bf16" }, { "f32", "bf16" } },
      { "truncation", {}, { truncate = true }, { "f16", "bf16" } },
    } do
      local cause, fixed, mistake, dtypes = unpack(row)
      it(
        ("finds %s from %s = %s"):format(cause, next(mistake), select(2, next(mistake))),
        function()
          for seed = 1, 3 * #dtypes * ROUNDS do
            expect(
              explain(seed, merge(fixed, { dtype = dtypes[seed % #dtypes + 1] }), mistake),
              cause
            )
          end
        end
      )
    end

    it("finds outputs that are no rotation, and names no cause for the rest", function()
      for seed = 1, 6 * ROUNDS do
        local plan, call, x = draw(device, seed, {})
        local rope, right = rl.rope(plan), faulty(x, merge(plan, call))
        local function spoiled(spoil)
          local y = right:clone()
          spoil(y, y:narrow(2, y.shape[2], 1))
          return rope:explain(x, y, call)
        end
        expect(rope:explain(x, x, call), "identity")
        for _, stale in ipairs { 0, 0 / 0, -7 } do
          expect(rope:explain(x, x:clone():fill(stale), call), "unwritten")
          expect(
            spoiled(function(_, last)
              last:fill(stale)
            end),
            "unwritten"
          )
        end
        expect(
          spoiled(function(_, last)
            last:copy(x:narrow(2, x.shape[2], 1))
          end),
          "unwritten"
        )
        expect(
          spoiled(function(y)
            y:set(2, 2, 2, 3, 0 / 0)
          end),
          "nonfinite"
        )
        expect(
          spoiled(function(_, last)
            last:fill(1 / 0)
          end),
          "nonfinite"
        )
        expect(
          spoiled(function(y)
            y:set(2, 2, 2, 3, y:get(2, 2, 2, 3) + 0.05)
          end),
          "unknown"
        )
        expect(
          rope:explain(x, rl.randn(x.shape, { dtype = x.dtype, device = device }), call),
          "unknown"
        )
        local twice = merge(plan, call, (MISTAKES.pairing(plan)), { amplitude = 2 })
        assert.same({ "pairing", "amplitude" }, rope:explain(x, faulty(x, twice), call).causes)
        local nearly = faulty(x, merge(plan, call, { offset = call.offset + 1 })):set(2, 2, 2, 3, 9)
        expect(rope:explain(x, nearly, call), "unknown")
      end
    end)

    it("calls 1,000 right outputs correct", function()
      for seed = 1, 1000 do
        math.randomseed(seed)
        local offset, amplitude = math.floor(log_uniform(1, 1e7)) - 1, pick { 1, 1, 1.3 }
        expect(explain(seed, { offset = offset, plan = { amplitude = amplitude } }, {}), "correct")
      end
    end)
  end)
end
