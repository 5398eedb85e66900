local has_warning = require "timing.has_warning"
local refuses = require "support.refuses"
local rl = require "ropelab"

local function fill(x)
  x:fill(1)
end

local function bench(run, mode, device)
  local args = { rl.zeros({ 64 }, { device = device }) }
  return rl.bench(run, { args = args, mode = mode, bytes = 256, budget_us = 2000 })
end

describe("on a CPU", function()
  it("graph is refused, wherever the device comes from", function()
    refuses('rl.bench: mode "graph" needs a GPU', function()
      rl.bench(fill, { mode = "graph", args = { rl.zeros({ 1 }, { device = "cpu" }) } })
    end)
    refuses('sweep: mode "graph" needs a GPU', function()
      rl.sweep { mode = "graph", device = "cpu", case = fill }
    end)
  end)

  for _, mode in ipairs { "warm", "host", "wall" } do
    it(mode .. " reuses one copy of the arguments, and counts the whole call", function()
      local first
      local timing = bench(function(x)
        first = first or x
        assert(rawequal(x, first))
        rl.spin(200, { device = "cpu" })
      end, mode, "cpu")
      assert.is_true(timing.min_us >= 199)
      assert.is_false(has_warning(timing, "host_bound"))
    end)
  end
end)

describe("on a GPU #cuda", function()
  local function waiting(x)
    x:fill(1)
    rl.sync()
  end

  it("host gives no rate, since it does not wait for the work", function()
    local timing = bench(fill, "host", "cuda")
    assert.is_true(timing.median_us > 0 and timing.floor_us > 0)
    assert.is_nil(timing.gbps)
    assert.is_nil(timing.copy_us)
  end)

  for _, mode in ipairs { "cold", "warm" } do
    it(mode .. " lets a function wait for the GPU, and warns", function()
      assert.is_true(has_warning(bench(waiting, mode, "cuda"), "host_bound"))
      assert.is_false(has_warning(bench(fill, mode, "cuda"), "host_bound"))
    end)
  end

  it("wall warns when issuing takes most of the time", function()
    local timing = bench(function(x)
      x:fill(1)
      rl.spin(20000, { device = "cpu" })
    end, "wall", "cuda")
    assert.is_true(has_warning(timing, "host_bound"))
  end)

  for _, mode in ipairs { "steady", "graph" } do
    it(mode .. " refuses a function that waits, and works afterwards", function()
      assert.error_matches(function()
        bench(waiting, mode, "cuda")
      end, "cannot wait for the GPU")
      assert.is_true(bench(fill, mode, "cuda").median_us > 0)
    end)

    it(mode .. " passes on an error raised in capture, and works afterwards", function()
      assert.error_matches(function()
        bench(function(x)
          x:fill(1)
          assert(pcall(rl.sync), "broke in capture") -- only a capture forbids the wait
        end, mode, "cuda")
      end, "broke in capture")
      assert.is_true(bench(fill, mode, "cuda").median_us > 0)
    end)
  end
end)

describe("rl.spin", function()
  it("names a bad argument", function()
    for message, call in pairs {
      ["rl.spin: duration_us must be a finite number of at least 0"] = { -1 },
      ["rl.spin: a spin must last from 0 to 60 seconds"] = { 1e9 },
      ['rl.spin: unknown option "devise"'] = { 1, { devise = "cpu" } },
      ["rl.spin: device must be"] = { 1, { device = "gpu" } },
    } do
      refuses(message, function()
        rl.spin(call[1], call[2])
      end)
    end
  end)
end)
