-- The order of graph and stopwatch calls, against a simulated GPU, so that it is tested everywhere.
local Ring = require "ropelab.timing.ring"
local ffi = require "ffi"
local sources = require("ropelab.host").sources()

local EVENT_PAIR_US = 3.5

local function simulate()
  local gpu = { clock_us = 0, graphs = {}, alive = 0 }
  local C = { RL_CPU = -1 }
  local function graph_of(pointer)
    return gpu.graphs[tonumber(ffi.cast("intptr_t", pointer))]
  end
  function C.rl_graph_begin()
    assert(not gpu.capture and not gpu.started_us and gpu.alive == 0)
    gpu.capture = { nodes = 0, us = 0 }
  end
  function C.rl_graph_end(out)
    if out then
      table.insert(gpu.graphs, gpu.capture)
      out[0], gpu.alive = ffi.cast("rl_graph *", #gpu.graphs), gpu.alive + 1
    end
    gpu.capture = nil
  end
  function C.rl_graph_launch(graph)
    gpu.clock_us = gpu.clock_us + graph_of(graph).us
  end
  function C.rl_graph_node_count(graph)
    return graph_of(graph).nodes
  end
  function C.rl_graph_destroy()
    gpu.alive = gpu.alive - 1
  end
  function C.rl_device_sync() end
  function C.rl_clock_us()
    return gpu.clock_us
  end
  function C.rl_stopwatch_start()
    gpu.started_us = gpu.clock_us
  end
  function C.rl_stopwatch_stop(_, lap)
    lap.elapsed_us, gpu.started_us = gpu.clock_us - gpu.started_us + EVENT_PAIR_US, nil
    lap.gate_opened_early = gpu.opens_early or false
  end

  local modules = { ["ropelab.base.native"] = { C = C, check = function() end } }
  local function find(name)
    return modules[name] or require(name)
  end
  for _, name in ipairs { "ropelab.timing.stopwatch", "ropelab.timing.replay" } do
    local globals = setmetatable({ require = find }, { __index = _G })
    modules[name] = setfenv(assert(loadstring(sources[name])), globals)()
  end
  gpu.stopwatch = modules["ropelab.timing.stopwatch"]

  function gpu.sampler(kernel_us, copies)
    local ring = Ring.new()
    ring:fill({ args = {} }, copies)
    return modules["ropelab.timing.replay"].sampler(function()
      gpu.capture.nodes, gpu.capture.us = gpu.capture.nodes + 1, gpu.capture.us + kernel_us
    end, ring, 0)
  end
  return gpu
end

describe("graph replay", function()
  it("hides the event pair, whatever the kernel's length", function()
    for _, kernel_us in ipairs { 1, 30, 700, 5000 } do
      for _, copies in ipairs { 1, 3, 256 } do
        local gpu = simulate()
        local sampler = gpu.sampler(kernel_us, copies)
        sampler.prepare()
        assert.near(kernel_us, sampler.sample {}, 0.005 * kernel_us)
        assert.equal(0, gpu.graphs[#gpu.graphs].nodes % copies)
        sampler.close()
        assert.equal(0, gpu.alive)
      end
    end
  end)

  it("leaves capture when the function raises", function()
    local gpu = simulate()
    local sampler = gpu.sampler("not a number", 1)
    assert.error_matches(sampler.prepare, "arithmetic")
    sampler.close()
    assert.is_nil(gpu.capture)
    assert.equal(0, gpu.alive)
  end)
end)

describe("the stopwatch", function()
  it("stops when the function raises", function()
    local gpu = simulate()
    assert.error_matches(function()
      gpu.stopwatch.time(0, function()
        error "broke"
      end)
    end, "broke")
    assert.is_nil(gpu.started_us)
  end)

  it("warns when the gate opened early", function()
    local gpu, doubts = simulate(), {}
    gpu.opens_early = true
    gpu.stopwatch.time(0, function() end, doubts)
    assert.matches("^host_bound: ", doubts[1])
  end)
end)
