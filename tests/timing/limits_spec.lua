-- The limits, on a made-up engine: a real one may be disturbed, and then a limit is measured again.
local engine = require "ropelab.timing.engine"
local has_warning = require "timing.has_warning"
local rl = require "ropelab"

local CPU, SOURCE = -1, require("ropelab.host").sources()["ropelab.timing.limits"]

describe("a limit", function()
  local real_measure = engine.measure
  local limits, readings

  local function calm(median_us)
    return { timing = { median_us = median_us, warnings = {} } }
  end

  local function disturbed(median_us)
    return { timing = { median_us = median_us, warnings = { "speed_changed: made up" } } }
  end

  before_each(function()
    limits = assert(loadstring(SOURCE))() -- an instance that remembers nothing yet
    engine.measure = function()
      return { (assert(table.remove(readings, 1), "measured once too often")) }
    end
  end)
  after_each(function()
    engine.measure = real_measure
  end)

  for name, read in pairs {
    floor = function()
      return limits.floor_us("warm", CPU)
    end,
    copy = function()
      return limits.copy_us("warm", CPU, 4096)
    end,
  } do
    local function read_thrice(...)
      readings = { ... }
      return { read() or false, read() or false, read() or false }
    end

    it(name .. " is measured once", function()
      assert.same({ 5, 5, 5 }, read_thrice(calm(5), calm(4)))
    end)

    it(name .. " is measured again after a disturbance, but only once", function()
      assert.same({ 7, 5, 5 }, read_thrice(disturbed(7), disturbed(5), calm(4)))
    end)

    it(name .. " keeps the lesser of its two readings", function()
      assert.same({ 5, 5, 5 }, read_thrice(disturbed(5), calm(7)))
      assert.same({}, readings)
    end)

    it(name .. " is absent until a measurement succeeds", function()
      assert.same({ false, 5, 5 }, read_thrice({ failed = true }, calm(5), calm(4)))
    end)
  end

  it("is kept apart for each mode and size", function()
    readings = { calm(1), calm(2), calm(3) }
    assert.equal(1, limits.copy_us("warm", CPU, 4096))
    assert.equal(2, limits.copy_us("cold", CPU, 4096))
    assert.equal(3, limits.copy_us("warm", CPU, 8192))
  end)

  it("scales a copy that would not fit, all but its floor", function()
    readings = { calm(1001), calm(1) }
    local shorter_us = limits.copy_us("warm", CPU, 1e14)
    assert.is_true(shorter_us > 1e6)
    assert.near(10, (limits.copy_us("warm", CPU, 1e15) - 1) / (shorter_us - 1), 1e-12)
  end)

  it("of the memory is measured again when it is first beaten", function()
    readings = { calm(200), calm(100), calm(50) }
    local first_gbps = limits.memory_gbps(CPU)
    assert.equal(first_gbps, limits.memory_gbps(CPU))
    assert.equal(2 * first_gbps, limits.memory_gbps(CPU, true))
    assert.equal(2 * first_gbps, limits.memory_gbps(CPU, true))
  end)
end)

describe("the measured limits", function()
  local limits = require "ropelab.timing.limits"

  it("scale a copy that would not fit, and expose a byte count that cannot be true", function()
    limits.copy_us("warm", CPU, 1e14) -- a limit is final from its second reading on
    local options = { mode = "warm", device = "cpu", bytes = 1e15, budget_us = 100 }
    local timing = rl.bench(function() end, options)
    assert.near(10, timing.copy_us / limits.copy_us("warm", CPU, 1e14), 1e-3)
    assert.is_true(has_warning(timing, "faster_than_memory"))
  end)
end)
