local has_warning = require "timing.has_warning"
local rl = require "ropelab"
local speed = require "ropelab.timing.speed"
local support = require "support"

-- A device whose probe takes `probe_at(now)`, on a clock that only the probes move.
local function made_up(probe_at)
  local device = { now = 0 }
  device.watch = speed.new_watch(function()
    device.now = device.now + 1000
    return probe_at(device.now)
  end, function()
    return device.now
  end, 200000)
  return device
end

describe("a watch on a device's speed", function()
  it(
    "learns the full speed though it starts in a disturbance, then waits only for others",
    function()
      local device = made_up(function(now)
        return (now < 55000 or now > 300000 and now < 355000) and 117 or 100
      end)
      assert.is_true(device.watch:settle())
      assert.is_true(device.watch:settle())
      assert.equal(202000, device.now)
      device.now = 300000
      assert.is_false(device.watch:look())
      assert.is_true(device.watch:settle())
      assert.equal(355000, device.now)
    end
  )

  it("gives up on a lasting slowness once, and waits again for a new one", function()
    local probe_us = 100
    local device = made_up(function()
      return probe_us
    end)
    device.watch:settle()
    for _, step in ipairs { { 130, 201000 }, { 131, 1000 }, { 160, 201000 }, { 101, 1000 } } do
      local start = device.now
      probe_us = step[1]
      assert.equal(probe_us < 104, device.watch:settle())
      assert.equal(step[2], device.now - start)
    end
  end)
end)

describe("a timing", function()
  local engine, modes = require "ropelab.timing.engine", require("ropelab.timing.plan").modes
  local real_watch = speed.watch

  after_each(function()
    speed.watch, modes.scripted = real_watch, nil
  end)

  local function time(sample, watch, precision)
    modes.scripted = {
      sampler = function()
        return { sample = sample }
      end,
    }
    speed.watch = function()
      return watch
    end
    local plan = { mode = "scripted", device = -1, precision = precision or 0.01, budget_us = 1e4 }
    local candidate = { run = function() end, workload = { args = {} } }
    return engine.measure({ candidate }, plan, precision and function(_, round)
      return round == 60
    end)[1].timing
  end

  it("is taken again when the device slowed meanwhile, and warns if it stays so", function()
    for ends_at, expected in pairs { [400000] = { 10, false }, [math.huge] = { 12, true } } do
      local slowed_at = math.huge
      local function is_slow(now)
        return now >= slowed_at and now < ends_at
      end
      local device = made_up(function(now)
        return is_slow(now) and 120 or 100
      end)
      local timing = time(function()
        slowed_at = math.min(slowed_at, device.now)
        return is_slow(device.now) and 12 or 10
      end, device.watch)
      assert.same(expected, { timing.median_us, has_warning(timing, "speed_changed") })
    end
  end)

  it("warns when its samples drift, but not when they scatter", function()
    for period, drifts in pairs { [30] = true, [1] = false } do
      local count = -1
      local timing = time(function()
        count = count + 1
        return math.floor(count / period) % 2 == 0 and 100 or 130
      end, nil, 1)
      assert.equal(drifts, has_warning(timing, "speed_changed"))
    end
  end)
end)

describe("work that the timer cannot see #cuda", function()
  local ffi = require "ffi"
  ffi.cdef [[
    int spec_stream_create(void **stream, unsigned flags) __asm__("cuStreamCreate");
    int spec_memset(void *to, unsigned char value, size_t bytes, void *stream)
      __asm__("cuMemsetD8Async");
  ]]

  for _, mode in ipairs { "cold", "warm", "steady", "graph" } do
    it("is an error in " .. mode, function()
      local driver, stream = ffi.load "libcuda.so.1", ffi.new "void *[1]"
      local x, small =
        rl.zeros({ 2 ^ 28 }, { device = "cuda" }), rl.zeros({ 1 }, { device = "cuda" })
      assert.equal(0, driver.spec_stream_create(stream, 1)) -- not ordered with the default stream
      local options = { mode = mode, device = "cuda", flops = 1e9, budget_us = 2000 }
      local function clear_on(chosen)
        return function()
          small:fill(1)
          assert.equal(0, driver.spec_memset(x:address(), 1, x:nbytes(), chosen))
        end
      end
      assert.error_matches(function()
        rl.bench(function() end, options)
      end, "gave the GPU no work")
      assert.error_matches(function()
        rl.bench(clear_on(stream[0]), options)
      end, "on a stream that is not timed")
      assert.is_true(rl.bench(clear_on(rl.stream()), options).median_us > 50)
      if mode == "cold" then -- the default stream is ordered with the library's
        assert.is_true(rl.bench(clear_on(nil), options).median_us > 50)
      end
    end)
  end
end)

describe("CUDA_LAUNCH_BLOCKING #cuda", function()
  it("is named, in place of the host", function()
    local script = [[
      local timing = rl.bench(function() rl.spin(10) end, { mode = "wall", budget_us = 1000 })
      print(table.concat(timing.warnings, " "))
    ]]
    local printed = support.ropelab({ "-e", script }, { env = { CUDA_LAUNCH_BLOCKING = 1 } }).stdout
    assert.matches("launch_blocking: CUDA_LAUNCH_BLOCKING", printed)
    assert.is_nil(printed:find "host_bound")
  end)
end)
