-- Samples a function by replaying a CUDA graph of many calls, which leaves the host out.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local native = require "ropelab.base.native"
local stopwatch = require "ropelab.timing.stopwatch"

local C = native.C

local replay = {}

-- An event pair costs about 3.5 us, which a replay of this length makes negligible.
local REPLAY_US = 2000
-- A node takes about 1 us at the least, so this many are long enough whatever they do.
local MAX_NODES = 1000
-- Recording runs the function's host code for every call, however slow that is.
local MAX_RECORDING_US = 1e6

---@class ropelab.Capture
---@field device_id integer
---@field on_destroy fun()[] for code that allocates on its own, and must keep that memory till then
---@field graph? ffi.cdata* the rl_graph

---@type ropelab.Capture?
local under_way

---@return ropelab.Capture?
function replay.capture_under_way()
  return under_way
end

---@param captured ropelab.Capture
local function destroy(captured)
  if captured.graph ~= nil then
    C.rl_graph_destroy(captured.graph)
  end
  for _, release in ipairs(captured.on_destroy) do
    release()
  end
end

---@param device_id integer
---@param issue fun()
---@param is_dropped? boolean makes no graph of it
---@return ropelab.Capture # for the caller to destroy
local function capture(device_id, issue, is_dropped)
  local captured, out = { device_id = device_id, on_destroy = {} }, ffi.new "rl_graph *[1]"
  native.check(C.rl_graph_begin(device_id))
  under_way = captured
  local ok, failure = pcall(issue)
  under_way = nil
  local status = C.rl_graph_end(ok and not is_dropped and out or nil)
  if ok then
    ok, failure = pcall(native.check, status)
  end
  if not ok then
    pcall(destroy, captured)
    error(failure, 0)
  end
  captured.graph = out[0]
  return captured
end

---Captures work, and drops it.
---@param device_id integer
---@param issue fun()
function replay.discard(device_id, issue)
  destroy(capture(device_id, issue, true))
end

replay.NO_WORK = "the timed function gave the GPU no work, or none on rl.stream(); "
  .. 'to time the host, set device = "cpu"'

---@param device_id integer
---@param issue fun()
---@return integer # the kernels and copies that it gives the library's stream; they do not run
function replay.count_nodes(device_id, issue)
  local captured = capture(device_id, issue)
  local nodes = tonumber(C.rl_graph_node_count(captured.graph)) --[[@as integer]]
  destroy(captured)
  return nodes
end

---A sampler whose graph holds whole cycles of `run` over the ring.
---@param run function
---@param ring ropelab.Ring
---@param device_id integer a GPU
---@return ropelab.Sampler
function replay.sampler(run, ring, device_id)
  local captured, cycles = nil, 1

  local function close()
    local old = captured
    captured = nil
    if old then
      destroy(old)
    end
  end

  local function launch()
    native.check(C.rl_graph_launch(assert(captured).graph))
  end

  ---@return integer nodes
  local function record()
    close() -- first, since a graph holds on to its temporaries
    captured = capture(device_id, function()
      -- Every graph starts at the copy that the one before it touched longest ago.
      ring:rewind()
      ring:call(run, cycles * #ring.copies)
    end)
    local nodes = tonumber(C.rl_graph_node_count(captured.graph)) --[[@as integer]]
    if nodes == 0 then
      errors.raise(replay.NO_WORK)
    end
    -- The first launch uploads the graph, which must not happen behind the gate.
    launch()
    native.check(C.rl_device_sync(device_id))
    return nodes
  end

  return {
    prepare = function()
      local start_us = C.rl_clock_us()
      local nodes = record()
      local cycle_us = C.rl_clock_us() - start_us
      local most = math.floor(math.min(MAX_NODES / nodes, MAX_RECORDING_US / cycle_us))
      while cycles < most do
        local elapsed_us = stopwatch.time(device_id, launch)
        if elapsed_us > REPLAY_US / 2 then
          break
        end
        cycles = math.min(most, math.ceil(cycles * REPLAY_US / elapsed_us))
        record()
      end
    end,
    sample = function(doubts)
      return stopwatch.time(device_id, launch, doubts) / (cycles * #ring.copies)
    end,
    close = close,
  }
end

return replay
