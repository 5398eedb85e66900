-- The race's statistics, with its real stopping rule, on seeded synthetic samples.
local paired = require "ropelab.timing.paired"
local stopping = require "ropelab.timing.stopping"

local RACES = 500

local function normal()
  return math.sqrt(-2 * math.log(1 - math.random())) * math.cos(2 * math.pi * math.random())
end

-- Each makes a function of the side (1 or 2) that gives the factor on the next sample.
local MACHINES = {
  ["independent noise"] = function()
    return function()
      return math.exp(0.02 * normal())
    end
  end,
  ["a clock that drifts by a third"] = function()
    local step = 0
    return function()
      step = step + 1
      return (1 + 0.17 * math.sin(step / 60)) * math.exp(0.005 * normal())
    end
  end,
  ["noise that lingers on each side"] = function()
    local level = { 0.007 * normal(), 0.007 * normal() }
    return function(side)
      level[side] = 0.7 * level[side] + 0.005 * normal()
      return math.exp(level[side])
    end
  end,
  ["outliers"] = function()
    return function()
      return math.exp(0.005 * normal()) * (math.random() < 0.08 and 5 or 1)
    end
  end,
  ["a penalty for leading the round"] = function()
    local step = 0
    return function()
      step = step + 1
      return (step % 2 == 1 and 1.04 or 1) * math.exp(0.003 * normal())
    end
  end,
  ["a small lasting offset and hardly any noise"] = function()
    local offset = { 1, 1 + 0.016 * (math.random() - 0.5) }
    return function(side)
      return offset[side] * math.exp(0.0002 * normal())
    end
  end,
}

local function race(machine, ratio, max_rounds)
  local plan = { precision = 0.01, same_within = 0.01 }
  local is_enough, factor = stopping.on_ratios(plan, 1), machine()
  local trials = { { samples = {}, candidate = {} }, { samples = {}, candidate = {} } }
  for round = 1, max_rounds do
    for turn = 1, 2 do
      local side = (round + turn) % 2 + 1
      trials[side].samples[round] = 100 * (side == 2 and ratio or 1) * factor(side)
    end
    if is_enough(trials, round) then
      break
    end
  end
  return paired.compare(trials[2].samples, trials[1].samples, plan.same_within)
end

local function shares(machine, ratio, max_rounds)
  math.randomseed(7)
  local share = { faster = 0, slower = 0, same = 0, unresolved = 0, covered = 0 }
  for _ = 1, RACES do
    local found = race(machine, ratio, max_rounds or 800)
    share[found.verdict] = share[found.verdict] + 1 / RACES
    share.covered = share.covered + (found.low <= ratio and ratio <= found.high and 1 / RACES or 0)
  end
  return share
end

describe("a race's statistics", function()
  for name, machine in pairs(MACHINES) do
    it("call equals the same, and find 3% either way, under " .. name, function()
      local equal = shares(machine, 1)
      assert.is_true(equal.faster + equal.slower <= 0.02)
      assert.is_true(equal.same >= 0.9)
      assert.is_true(shares(machine, 1.03).slower >= 0.95)
      assert.is_true(shares(machine, 1 / 1.03).faster >= 0.95)
    end)
  end

  it("give intervals that hold the truth, wherever the race stops", function()
    for _, max_rounds in ipairs { 3, 5, 7, 11, 12, 25, 400 } do
      assert.is_true(shares(MACHINES["independent noise"], 1.01, max_rounds).covered >= 0.91)
    end
    assert.is_true(shares(MACHINES["noise that lingers on each side"], 1.01).covered >= 0.9)
  end)

  it("match a known Student interval", function()
    -- Logarithms that zigzag, so nothing widens their standard error of 0.1 / sqrt(3).
    local found = paired.compare({ math.exp(0.1), math.exp(0.3), math.exp(0.2) }, { 1, 1, 1 }, 0)
    assert.near(0.2, math.log(found.ratio), 1e-12)
    assert.near(-0.0484, math.log(found.low), 1e-4)
    assert.near(0.4484, math.log(found.high), 1e-4)
    assert.equal("unresolved", found.verdict)
  end)

  it("let same_within decide a sure but small difference", function()
    local slow, fast = { 102, 102, 102 }, { 100, 100, 100 }
    assert.equal("slower", paired.compare(slow, fast, 0.01).verdict)
    assert.equal("same", paired.compare(slow, fast, 0.05).verdict)
    assert.equal("faster", paired.compare(fast, slow, 0.01).verdict)
  end)

  it("survive a clock that reads zero", function()
    assert.equal(1, paired.compare({ 0, 0, 0 }, { 0, 0, 0 }, 0.01).ratio)
  end)
end)
