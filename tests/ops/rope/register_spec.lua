local devices = require "support.devices"
local helpers = require "ops.rope.conform.helpers"
local apply = require "ropelab.ops.rope.apply"
local impls = require "ropelab.ops.rope.impls"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local function nothing() end

-- Registers an implementation that takes anything and notes what it is given.
local function recorder(name)
  local log = { prepared = 0 }
  rl.register_rope(name, {
    supports = helpers.anything,
    prepare = function()
      log.prepared = log.prepared + 1
      return log.prepared
    end,
    forward = function(x, y, problem, state)
      log[#log + 1] = { x = x, y = y, problem = problem, state = state }
    end,
    backward = nothing,
  })
  return log
end

describe("rl.register_rope", function()
  it("lists a name once, and replaces it with its states", function()
    local rope, x = rl.rope { head_dim = 4 }, rl.zeros { 1, 2, 1, 4 }
    local old = recorder "replaced"
    rope:forward(x, { impl = "replaced" })
    local names, new = rl.rope_impls(), recorder "replaced"
    rope:forward(x, { impl = "replaced" })
    assert.same({ 1, 1, 1 }, { #old, #new, new.prepared })
    assert.same(names, rl.rope_impls())
    assert.equal("replaced", names[#names])
    assert.equal("f32_angles", impls.arithmetic "replaced")
  end)

  it("refuses a bad definition, and keeps the one before", function()
    rl.register_rope("kept", { forward = nothing, arithmetic = "dtype" })
    for message, arguments in pairs {
      ['"fused" is built in'] = { "fused", { forward = nothing } },
      ["name must be one line of text, got 3"] = { 3, { forward = nothing } },
      ['name must be one line of text, got ""'] = { "", { forward = nothing } },
      ["definition must be a table, got a function"] = { "kept", nothing },
      ["forward must be a function, got nil"] = { "kept", {} },
      ["supports must be a function"] = { "kept", { forward = nothing, supports = false } },
      ['did you mean "backward"'] = { "kept", { forward = nothing, backwards = nothing } },
      ["arithmetic must be one of"] = { "kept", { forward = nothing, arithmetic = "fast" } },
    } do
      refuses(message, function()
        rl.register_rope(arguments[1], arguments[2])
      end)
    end
    assert.equal("dtype", impls.arithmetic "kept")
  end)

  it("gives a sweep the name", function()
    local script = [[
      local rl = require "ropelab"
      rl.register_rope("right", {
        forward = function(x, y, problem) problem.rope:forward(x, { out = y }) end,
      })
      rl.register_rope("copy", { forward = function(x, y) y:copy(x) end })
      local results = rl.sweep {
        name = "own",
        defaults = { batch = 1, seq = 4, heads = 2, head_dim = 8 },
        case = rl.rope_case { impls = { "right", "copy" } },
      }
      print(results.rows[1].status, results.rows[2].status)
    ]]
    local result = support.ropelab({ "own.lua" }, { files = { ["own.lua"] = script } })
    assert.matches("ok\twrong", result.stdout)
  end)
end)

for device, title in devices.each "a registered implementation" do
  describe(title, function()
    local rope

    local function randn(shape, seed)
      return rl.randn(shape or { 2, 3, 4, 8 }, { device = device, seed = seed or 1 })
    end

    before_each(function()
      rope = rl.rope { head_dim = 8 }
      local definition = { forward = helpers.forward, backward = helpers.backward }
      definition.prepare = helpers.prepare
      rl.register_rope("tensors", definition)
    end)

    it("rotates Q and K, forward and backward, into new or given outputs", function()
      local x = { randn(), randn({ 2, 3, 1, 8 }, 2) }
      assert.is_true(rope:check(x, { rope:forward(x, { impl = "tensors" }) }).ok)
      local out = { randn(), randn { 2, 3, 1, 8 } }
      local dq, dk = rope:backward(x, { impl = "tensors", out = out })
      assert.is_true(dq == out[1] and dk == out[2])
      assert.is_true(rope:check(x, out, { impl = "tensors", backward = true }).ok)
    end)

    it("is told the problem", function()
      local log, x, config = recorder "told", randn(), { ANY = { 1, "thing" } }
      rope:forward(x, { impl = "told", config = config })
      assert.same({
        rope = rope,
        batch = 2,
        seq = 3,
        heads = 4,
        dtype = "f32",
        device = x.device,
        plain = true,
        contiguous = true,
        channels_adjacent = true,
        alignment = 16,
        inplace = false,
        config = config,
      }, log[1].problem)

      rope:forward(x, { impl = "told", inplace = true, offset = { 5, 6 } })
      assert.is_true(log[2].x == x and log[2].y == x and log[2].problem.inplace)
      assert.same({ 5, 6 }, log[2].problem.offset:totable())
      rope:with({ layout = "bhsd" }):forward(x, { impl = "told", cp = { 2, 1 } })
      assert.same({ 2, 4, 3 }, { log[3].problem.batch, log[3].problem.seq, log[3].problem.heads })
      assert.same({ size = 2, rank = 1 }, log[3].problem.cp)
      rope:forward(randn({ 2, 3, 4, 10 }):narrow(4, 1, 8), { impl = "told" })
      assert.same({ 8, false }, { log[4].problem.alignment, log[4].problem.contiguous })
      rope:forward(randn({ 2, 3, 8, 4 }):transpose(3, 4), { impl = "told" })
      assert.is_false(log[5].problem.channels_adjacent)
      rope:forward(randn({ 9 }):narrow(1, 2, 8):view { 1, 1, 1, 8 }, { impl = "told" })
      assert.same({ 4, true }, { log[6].problem.alignment, log[6].problem.plain })
    end)

    it("takes Q and K in one call, if it is joint", function()
      local calls = {}
      local function rotation(direction)
        return function(x, y, problem)
          calls[#calls + 1] = { #x, #y, problem.heads, problem.kv_heads, problem.plain }
          helpers.delegate(direction, x, y, problem)
        end
      end
      rl.register_rope("joint", {
        joint = true,
        supports = helpers.anything,
        forward = rotation "forward",
        backward = rotation "backward",
      })
      local q, k = randn(), randn({ 2, 1, 3, 8 }, 2):transpose(2, 3)
      assert.rope_matches(rope, { q, k }, { rope:forward({ q, k }, { impl = "joint" }) })
      rope:forward(q, { impl = "joint" })
      rope:forward({ q, randn({ 2, 3, 2, 9 }):narrow(4, 1, 8) }, { impl = "joint" })
      assert.same({ { 2, 2, 4, 1, true }, { 1, 1, 4, 0, true }, { 2, 2, 4, 2, false } }, calls)
      for _, heads in ipairs { { 3 }, { 3, 0 }, { 3, 2 } } do
        local case = { heads = heads, seq = 5, plan = { head_dim = 8 }, v_heads = 1 }
        local verdict = rl.conform("joint", { device = device, case = case })
        assert(verdict.ok, tostring(verdict))
      end
    end)

    it("reads the plan's own tables, if it asks to", function()
      local seen
      rl.register_rope("tabled", {
        tables = true,
        forward = function(_, _, problem)
          seen = problem.tables
        end,
      })
      local cos_sin = randn { 3, 8 }
      local tabled = rl.rope { head_dim = 8, cos_sin = cos_sin }
      tabled:forward(randn(), { impl = "tabled" })
      cos_sin:fill(7)
      assert.equal(7, seen.cos_sin:get(3, 8))
      seen.cos_sin:free()
      assert.same({ 2, 3, 4, 8 }, tabled:forward(randn()).shape)
      rope:forward(randn(), { impl = "tabled" })
      assert.is_nil(seen)
    end)

    it("gets only plain problems by default", function()
      local x, strided = randn(), randn({ 2, 4, 3, 8 }):transpose(2, 3)
      assert.is_nil(apply.unsupported("tensors", rope, x, { offset = 0 }))
      assert.is_nil(apply.unsupported("fused", rope, strided, { offset = 1 }))
      assert.matches("only plain", apply.unsupported("tensors", rope, { x, strided }))
      local by_token = rl.rope { head_dim = 8, cos = randn { 2, 3, 4 }, sin = randn { 2, 3, 4 } }
      assert.matches("only plain", apply.unsupported("tensors", by_token, x))
      for _, options in ipairs {
        { inplace = true },
        { out = strided },
        { offset = 1 },
        { offset = { 0, 0 } },
        { positions = { 0, 1, 2 } },
      } do
        assert.matches("only plain", apply.unsupported("tensors", rope, x, options))
        options.impl = "tensors"
        refuses('impl "tensors" does not support this call: it takes only plain', function()
          rope:forward(x, options)
        end)
      end
    end)

    it("writes nothing when it declines K or lacks backward", function()
      local calls = 0
      rl.register_rope("wide", {
        supports = function(problem)
          return problem.heads > 1, "needs several heads"
        end,
        forward = function()
          calls = calls + 1
        end,
      })
      refuses("needs several heads", function()
        rope:forward({ randn(), randn { 2, 3, 1, 8 } }, { impl = "wide" })
      end)
      assert.equal(0, calls)
      rope:forward(randn(), { impl = "wide" })
      refuses("it has no backward", function()
        rope:backward(randn(), { impl = "wide" })
      end)
      assert.equal("it has no backward", apply.unsupported("wide", rope, randn(), nil, true))
    end)

    it("never sees an invalid call or an empty tensor", function()
      local log, x = recorder "shielded", randn()
      refuses("out overlaps x", function()
        rope:forward(x, { impl = "shielded", out = x })
      end)
      refuses("head_dim (8)", function()
        rope:forward(randn { 1, 1, 1, 6 }, { impl = "shielded" })
      end)
      assert.same({ 2, 0, 4, 8 }, rope:forward(randn { 2, 0, 4, 8 }, { impl = "shielded" }).shape)
      assert.same({ 0, 0 }, { #log, log.prepared })
    end)

    it("prepares once for each kind of problem", function()
      local log = recorder "cached"
      local function prepares(options, x, plan)
        local before = log.prepared
        options.impl = "cached"
        local chosen = plan or rope
        chosen:forward(x or randn(), options)
        return log.prepared > before
      end
      for _, expected in ipairs { true, false } do
        local ids = rl.arange(3, { device = device })
        assert.equal(expected, prepares {})
        assert.equal(expected, prepares { offset = 1 })
        assert.equal(expected, prepares { positions = ids })
        assert.equal(ids, log[#log].problem.positions)
        assert.equal(expected, prepares { config = { BLOCK = { 8, 8 } } })
        assert.equal(expected, prepares { config = { BLOCK = { 8, 4 } } })
        assert.equal(expected, prepares { config = { BLOCK = { 8, 4 }, MORE = true } })
        assert.equal(expected, prepares({}, randn { 2, 5, 4, 8 }))
        assert.equal(7, log[#log].state)
      end
      assert.is_true(prepares({}, nil, rope:with { base = 100 }))
      local config = { BLOCK = 1 }
      prepares { config = config }
      config.BLOCK = 2
      assert.is_true(prepares { config = config })
    end)

    it("lets states go with their plan, and keeps only the latest", function()
      local alive = setmetatable({}, { __mode = "k" })
      rl.register_rope("held", {
        supports = helpers.anything,
        prepare = function(problem)
          local state = { problem = problem }
          alive[state] = true
          return state
        end,
        forward = nothing,
      })
      local function count_alive()
        jit.flush()
        collectgarbage()
        collectgarbage()
        return #require("ropelab.base.validate").sorted_keys(alive)
      end
      local x = randn()
      for offset = 1, 300 do
        rope:forward(x, { impl = "held", offset = offset })
      end
      assert.equal(256, count_alive())
      rope = nil
      assert.equal(0, count_alive())
    end)

    it("is timed on copies, without preparing again", function()
      local prepared, x = 0, randn()
      rl.register_rope("timed", {
        supports = helpers.anything,
        prepare = function(problem)
          prepared = prepared + 1
          return problem.rope:tables(4, { device = device }):sum() -- waits, as a capture cannot
        end,
        forward = function(input, y, problem)
          helpers.delegate("forward", input, y, problem)
        end,
      })
      local timing = rl.bench(function(input, y, ids)
        rope:forward(input, { impl = "timed", out = y, positions = ids })
      end, { args = { x, x:clone(), rl.arange(3, { device = device }) }, budget_us = 5000 })
      assert.same({ "steady", 1 }, { timing.mode, prepared })
    end)
  end)
end
