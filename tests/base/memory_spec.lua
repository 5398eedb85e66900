local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local MB = 2 ^ 20
-- AddressSanitizer rewrites 32 MB of shadow memory for each one.
local DROPPED = support.sanitized and 50 or 1000

-- The most in use, beyond what was before, while many tensors of 256 MB are made and dropped.
local function peak_of_dropped(device, write)
  collectgarbage()
  local before, peak = rl.memory_in_use(device), 0
  for _ = 1, DROPPED do
    write(rl.empty({ 64 * MB }, { device = device }))
    peak = math.max(peak, rl.memory_in_use(device) - before)
  end
  collectgarbage()
  return peak
end

describe("dropped tensors", function()
  it("do not pile up on the CPU", function()
    local peak = peak_of_dropped("cpu", function(x)
      x:set(1, 1)
    end)
    assert.is_true(peak >= 256 * MB and peak <= 1536 * MB, peak / MB .. " MB")
  end)

  it("are kept few under NVIDIA's tools, however small they are", function()
    local script = [[
      local rl, most = require "ropelab", 0
      collectgarbage("setpause", 1e6)
      collectgarbage()
      for _ = 1, 3000 do
        rl.empty({ 1 }, { device = "cpu" })
        most = math.max(most, rl.memory_in_use "cpu" / 4)
      end
      print(most)
    ]]
    for port, most in pairs { ["49152"] = "513\n", [false] = "3000\n" } do
      local env = { NV_SANITIZER_INJECTION_PORT_BASE = port, CUDA_INJECTION64_PATH = false }
      assert.equal(most, support.ropelab({ "--device", "cpu", "-e", script }, { env = env }).stdout)
    end
  end)

  it("do not pile up on a GPU #cuda #large", function()
    local peak = peak_of_dropped("cuda", function(x)
      x:fill(1)
    end)
    assert.is_true(peak >= 256 * MB and peak <= 1536 * MB, peak / MB .. " MB")
  end)
end)

for device, title in devices.each "memory" do
  describe(title, function()
    local options = { device = device }

    it("is held until the last view goes", function()
      collectgarbage()
      collectgarbage()
      local before, x = rl.memory_in_use(device), rl.full({ 1000 }, 3, options)
      local view = x:narrow(1, 11, 5)
      x:free()
      assert.equal(before + 4000, rl.memory_in_use(device))
      assert.equal(15, view:sum())
      view:free()
      assert.equal(before, rl.memory_in_use(device))
    end)

    it("stays intact under a view or a plan that outlives its source", function()
      local view = rl.arange(1000, options):narrow(1, 999, 2)
      local freqs = rl.full({ 1, 2 }, 1, options)
      local rope = rl.rope { head_dim = 2, freqs = freqs }
      freqs:free()
      collectgarbage()
      rl.zeros({ 2000 }, options)
      rl.zeros({ 2 }, options)
      assert.same({ 998, 999 }, view:totable())
      local y = rope:forward(rl.tensor({ { { { 1, 0 } } } }, options))
      assert.near(math.cos(1), y:get(1, 1, 1, 1), 1e-6)
    end)

    it("cannot be used after free, and can be freed again", function()
      local x = rl.zeros({ 2 }, options)
      x:free()
      x:free()
      for _, method in ipairs { "numel", "clone", "totable", "sum", "get", "view", "abs" } do
        refuses("has been freed", function()
          x[method](x)
        end)
      end
    end)

    it("runs out with an error that can be caught", function()
      refuses("out of memory", function()
        rl.empty({ 2 ^ 45 }, options)
      end)
      assert.equal(4, rl.full({ 4 }, 1, options):sum())
    end)

    it("may still be held at exit", function()
      local live = "x = require('ropelab').randn({ 99 }, { device = %q }):view { 9, 11 } "
      for ending, status in pairs {
        ["return"] = 0,
        ["error 'stop'"] = 1,
        ["os.exit(3)"] = 3,
        ["os.exit(4, true)"] = 4,
      } do
        local result = support.ropelab { "-e", live:format(device) .. ending }
        assert.equal(status, result.status, result.stderr)
      end
    end)
  end)
end
