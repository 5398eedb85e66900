local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local SHOW_DEFAULT = "local rl = require 'ropelab' print(rl.default_device(), rl.zeros({}).device)"

describe("devices", function()
  it("are listed, the CPU first", function()
    for i, info in ipairs(rl.devices()) do
      assert.equal(i == 1 and "cpu" or "cuda:" .. i - 2, info.device)
      assert.is_true(#info.name > 0 and info.processors >= 1)
      assert.is_true(info.memory_bytes > info.cache_bytes and info.cache_bytes > 0)
    end
    rl.devices()[1].device = "changed"
    assert.equal("cpu", rl.devices()[1].device)
  end)

  it("must be well named", function()
    for _, name in ipairs { "gpu", "cuda:", "cuda:-1", "cuda:0.5", "CPU", 0, false } do
      refuses('device must be "cpu", "cuda" or "cuda:N"', function()
        rl.zeros({ 1 }, { device = name })
      end)
    end
  end)

  it("must exist", function()
    refuses("device cuda:999", function()
      rl.zeros({ 1 }, { device = "cuda:999" })
    end)
  end)

  it("default to the CPU without a GPU, but never stand in for one", function()
    local hidden = { env = support.without_gpu() }
    assert.equal("cpu\tcpu\n", support.ropelab({ "-e", SHOW_DEFAULT }, hidden).stdout)
    local result =
      support.ropelab({ "-e", "require('ropelab').zeros({}, {device='cuda'})" }, hidden)
    assert.equal(1, result.status)
    assert.matches("cuda:0 is not available", result.stderr)
  end)

  it("default to the first GPU #cuda", function()
    local result = support.ropelab({ "-e", SHOW_DEFAULT }, { env = { ROPELAB_DEVICE = false } })
    assert.equal("cuda:0\tcuda:0\n", result.stdout)
  end)

  it("cannot be mixed in arithmetic #cuda", function()
    local host, gpu = rl.zeros({ 1 }, { device = "cpu" }), rl.zeros({ 1 }, { device = "cuda" })
    refuses("must be on device cpu", function()
      local _ = host + gpu
    end)
  end)
end)
