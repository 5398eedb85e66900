-- Calls that the GPU runs later than the script makes them: in graphs, and overlapped.
local cases = require "support.rope_cases"
local ffi = require "ffi"
local native = require "ropelab.base.native"
local refuses = require "support.refuses"
local rl = require "ropelab"

local C = native.C

local function randn(shape, seed)
  return rl.randn(shape, { dtype = "bf16", device = "cuda", seed = seed or 1 })
end

local function integers(values)
  return rl.tensor(values, { dtype = "i32", device = "cuda" })
end

describe("a captured call #cuda", function()
  local graph

  local function capture(issue)
    local out = ffi.new "rl_graph *[1]"
    native.check(C.rl_graph_begin(require("ropelab.base.device").id("cuda", "capture")))
    local ok, problem = pcall(issue)
    native.check(C.rl_graph_end(ok and out or nil))
    assert(ok, problem)
    graph = out[0]
  end

  local function replay()
    native.check(C.rl_graph_launch(graph))
  end

  after_each(function()
    C.rl_graph_destroy(graph)
    graph = nil
  end)

  for _, impl in ipairs(cases.IMPLS) do
    local arithmetic = cases.ARITHMETIC[impl]

    for _, row in ipairs {
      { "positions", { 0, 1, 2, 3 }, { 900, 7, 7, 2 } },
      { "offset", { 0 }, { 4096 } },
      { "cu_seqlens", { 0, 1, 4 }, { 0, 3, 4 } },
    } do
      local name, first, second = unpack(row)

      it(("sees new %s at each replay, in %s"):format(name, impl), function()
        local rope = rl.rope { head_dim = 32, layout = "thd" }
        local x, y =
          { randn { 4, 4, 32 }, randn { 4, 2, 32 } }, { randn { 4, 4, 32 }, randn { 4, 2, 32 } }
        local places = integers(first)
        capture(function()
          rope:forward(x, { [name] = places, out = y, impl = impl })
        end)
        if impl ~= "unfused" then
          assert.equal(1, tonumber(C.rl_graph_node_count(graph)))
        end
        for _, values in ipairs { first, second } do
          places:copy(integers(values))
          replay()
          assert.rope_matches(rope, x, y, { [name] = values, arithmetic = arithmetic })
        end
      end)
    end

    it("reports a bad position from the replay that meets it, in " .. impl, function()
      local rope = rl.rope { head_dim = 32, cos_sin = randn { 16, 32 } }
      local x, y, ids = randn { 1, 2, 4, 32 }, randn { 1, 2, 4, 32 }, integers { 3, 16 }
      capture(function()
        rope:forward(x, { positions = ids, out = y, impl = impl })
      end)
      rl.sync()
      replay()
      refuses("position 16 is outside the table", function()
        y:get(1, 1, 1, 1)
      end)
      ids:set(2, 15)
      replay()
      assert.rope_matches(rope, x, y, { positions = ids, arithmetic = arithmetic })
    end)

    for _, source in ipairs { "base", "a table" } do
      it(
        ("outlives its input, its positions and a plan with %s, in %s"):format(source, impl),
        function()
          local function make()
            local rope =
              rl.rope { head_dim = 32, cos_sin = source ~= "base" and randn { 16, 32 } or nil }
            return rope, randn({ 1, 3, 4, 32 }, 2), integers { 9, 0, 15 }
          end
          local y = randn({ 1, 3, 4, 32 }, 3)
          local function record()
            local rope, x, ids = make()
            capture(function()
              rope:forward(x, { positions = ids, out = y, impl = impl })
            end)
          end
          record()
          collectgarbage()
          collectgarbage()
          -- These would take over any memory that the graph had let go.
          local squatters = {}
          for i = 1, 200 do
            squatters[i] = rl.full({ 2 ^ (i % 10) }, 0 / 0, { device = "cuda" })
          end
          replay()
          rl.sync()
          local rope, x, ids = make()
          assert.rope_matches(rope, x, y, { positions = ids, arithmetic = arithmetic })
          for _, squatter in ipairs(squatters) do
            squatter:free()
          end
        end
      )
    end
  end
end)

describe("an overlapped call #cuda", function()
  it("waits for the ordinary kernel that writes its input, positions or table", function()
    if not cases.can_overlap() then
      pending "needs sm_90 or later"
    end
    -- Large, so that the producer is still running when the call is issued.
    local tokens = 2 ^ 18
    local fresh = {
      x = randn { tokens, 2, 64 },
      ids = rl.randint({ tokens }, 0, tokens, { device = "cuda", seed = 2 }),
      table = randn({ tokens, 64 }, 3),
    }
    local live = { x = fresh.x:clone(), ids = fresh.ids:clone(), table = fresh.table:clone() }
    local rope, y = rl.rope { head_dim = 64, layout = "thd", cos_sin = live.table }, live.x:clone()
    local call = { positions = live.ids, out = y, config = { overlap = true } }
    for _, name in ipairs { "x", "ids", "table" } do
      for _ = 1, 3 do
        live[name]:fill(0)
        y:fill(0 / 0)
        live[name]:copy(fresh[name])
        rope:forward(live.x, call)
        assert.rope_matches(rope, live.x, y, { positions = live.ids })
      end
    end
  end)
end)
