-- Warnings, from made-up timings and limits, so that no real speed decides a test.
local gpu_state = require "ropelab.timing.gpu_state"
local limits = require "ropelab.timing.limits"
local review = require "ropelab.timing.review"

local function names(warnings)
  local list = {}
  for i, warning in ipairs(warnings) do
    list[i] = assert(warning:match "^([%w_]+): .+; .+", "a warning ends with advice")
  end
  return list
end

describe("the review of a timing", function()
  local real = {}
  before_each(function()
    for name, value in pairs { floor_us = 1, copy_us = 100, memory_gbps = 1000 } do
      real[name], limits[name] = limits[name], function()
        return value
      end
    end
  end)
  after_each(function()
    for name, original in pairs(real) do
      limits[name] = original
    end
  end)

  local function warnings_of(median_us, mode, bytes)
    local timing =
      { median_us = median_us, gbps = bytes and bytes / median_us / 1e3, warnings = {} }
    local trial = { timing = timing, candidate = { workload = { bytes = bytes } } }
    review.trials({ trial }, { mode = mode, device = -1 })
    return names(timing.warnings)
  end

  it("warns near the floor", function()
    assert.same({ "launch_bound" }, warnings_of(1.9, "steady"))
    assert.same({}, warnings_of(2.1, "steady"))
  end)

  it("warns past the memory's speed, but not for merely beating a copy", function()
    assert.same({}, warnings_of(90, "steady", 1e8))
    assert.same({ "faster_than_memory" }, warnings_of(40, "steady", 1e8))
  end)

  it("warns past the memory's speed where the copy is in cache too", function()
    assert.same({ "faster_than_memory" }, warnings_of(120, "warm", 3e8))
  end)

  it("says when there is no copy", function()
    limits.copy_us = function() end
    assert.same({ "no_copy" }, warnings_of(100, "cold", 1e8))
  end)

  it("warns of a throttled or shared GPU", function()
    for _, case in ipairs {
      { { other_processes = 0 }, {} },
      { {}, {} },
      { { power_limited = true }, { "throttled" } },
      { { heat_limited = true, other_processes = 2 }, { "throttled", "shared_gpu" } },
    } do
      local doubts = {}
      review.gpu(doubts, case[1])
      assert.same(case[2], names(doubts))
    end
  end)
end)

describe("a device's state", function()
  it("is absent for a CPU, and for a GPU that does not exist", function()
    assert.is_nil(gpu_state.read(-1))
    assert.is_nil(gpu_state.read(63))
  end)

  it("names a GPU's driver #cuda", function()
    local state = assert(gpu_state.read(0), require("ropelab.base.native").message())
    assert.matches("^%d+%.%d+", state.driver)
  end)
end)
