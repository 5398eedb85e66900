local devices = require "support.devices"
local paired = require "ropelab.timing.paired"
local refuses = require "support.refuses"
local rl = require "ropelab"
local settings = require "ropelab.base.settings"

local function once(x)
  x:fill(1)
end

local function twice(x)
  x:fill(1)
  x:fill(2)
end

for device, title in devices.each "a race" do
  describe(title, function()
    local function options(baseline)
      return {
        args = { rl.zeros({ 64 }, { device = device }) },
        baseline = baseline,
        budget_us = 2000,
      }
    end

    it("compares each candidate's samples with the baseline's", function()
      local given = options "twice"
      local race = rl.race({ once = once, twice = twice }, given)
      assert.equal(#race.twice.samples, #race.once.samples)
      for field, value in pairs(paired.compare(race.once.samples, race.twice.samples, 0.01)) do
        assert.equal(value, race.once[field])
      end
      assert.same(
        { 1, 1, 1, "same" },
        { race.twice.ratio, race.twice.low, race.twice.high, race.twice.verdict }
      )
      assert.equal(race.once:quantile(0.5), race.once.median_us)
      assert.matches("^once .* us  [%d.]+ %[.*\ntwice .* us  baseline %(steady", tostring(race))
      assert.equal(0, given.args[1]:max())
    end)

    it("takes the first name as the baseline, whatever the names", function()
      local race = rl.race({ ratio = once, baseline = twice }, options())
      assert.equal("baseline", race.ratio.baseline)
    end)

    it("passes on a candidate's error, and works afterwards", function()
      assert.error_matches(function()
        rl.race({
          a = once,
          b = function()
            error "broke"
          end,
        }, options())
      end, "broke")
      assert.is_true(rl.race({ a = once, b = once }, options()).b.ratio > 0)
    end)
  end)
end

describe("rl.race", function()
  it("names a bad argument", function()
    local two = { a = once, b = once }
    for message, call in pairs {
      ["the first argument must be a table"] = { once },
      ["each key of the first argument must be a name"] = { { once, twice } },
      ['candidate "b" must be a function'] = { { a = once, b = 3 } },
      ["at least two candidates, got 1"] = { { a = once } },
      ['baseline must be one of a, b, got "c"'] = { two, { baseline = "c" } },
      ["same_within must be a finite number of at least 0"] = { two, { same_within = -1 } },
    } do
      refuses(message, function()
        rl.race(call[1], call[2])
      end)
    end
  end)
end)

describe("a sweep's rows", function()
  after_each(function()
    settings.failed = false
  end)

  local function rows(first)
    local function case()
      return {
        args = { rl.zeros({ 64 }, { device = "cpu" }) },
        outputs = { 1 },
        impls = { { "first", first }, { "second", twice } },
        bytes = 256,
      }
    end
    return rl.sweep({ defaults = { n = 1 }, case = case, budget_us = 1000 }).rows
  end

  it("carry the floor, and the ratio to the baseline with its interval", function()
    local first, second = unpack(rows(once))
    assert.same({ 1, "same" }, { first.ratio, first.verdict })
    assert.equal("first", second.ratio_to)
    assert.is_true(second.ratio_low <= second.ratio and second.ratio <= second.ratio_high)
    assert.is_true(second.ratio_low < second.ratio_high)
    assert.is_true(second.floor_us > 0 and second.copy_ratio > 0)
  end)

  it("have a time but no ratio where the baseline failed", function()
    local second = rows(function()
      error "broke"
    end)[2]
    assert.is_true(second.median_us > 0)
    assert.is_nil(second.ratio)
    assert.is_nil(second.verdict)
  end)
end)
