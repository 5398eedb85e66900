local merge = require("ropelab.base.tables").merge
local refuses = require "support.refuses"
local rl = require "ropelab"

local rope = rl.rope { head_dim = 32 }

local function randn(shape, dtype, seed)
  return rl.randn(shape, { dtype = dtype, device = "cpu", seed = seed })
end

local function new_inputs(dtype, size)
  return {
    q = (randn({ 2, 5, 4, 32 }, "f32", 1) * (size or 1)):to { dtype = dtype },
    k = (randn({ 2, 5, 2, 32 }, "f32", 2) * (size or 1)):to { dtype = dtype },
    q_weight = randn({ 32 }, dtype, 3),
    k_weight = randn({ 32 }, dtype, 4),
  }
end

local function new(norm)
  return rl.prologue { rope = rope, norm = norm }
end

describe("prologue:check", function()
  -- The cause, its value, the norm that is expected and the one that ran.
  local FAULTS = {
    { "eps", 1e-5, {}, { eps = 1e-5 } },
    { "eps", 3.7e-6, { type = "layer" }, { type = "layer", eps = 3.7e-6 }, forward_only = true },
    { "eps", 0, {}, { eps = 0 } },
    { "weight_offset", 0, { weight_offset = 1 }, {} },
    { "weight_offset", 1, {}, { weight_offset = 1 } },
    { "order", "after", {}, { order = "after" } },
    { "order", "before", { order = "after" }, {} },
    { "extent", "token", {}, { over = "token" } },
    { "extent", "head", { over = "token" }, {} },
    { "type", "layer", {}, { type = "layer" } },
  }
  for _, fault in ipairs(FAULTS) do
    local cause, value, right, wrong = unpack(fault)
    it(("names %s %s"):format(cause, value), function()
      for _, dtype in ipairs { "f32", "bf16" } do
        local inputs = new_inputs(dtype, cause == "eps" and 1e-3 or 1)
        local verdict = new(right):check(inputs, new(wrong):forward(inputs))
        assert.same({ false, cause, value }, { verdict.ok, verdict.cause, verdict.value })
        assert.matches("FAILED.*cause: " .. cause, tostring(verdict))
        local g = { q = randn({ 2, 5, 4, 32 }, dtype, 5) }
        verdict = new(right):check(inputs, new(wrong):backward(inputs, g), { backward = g })
        assert.same(
          { false, fault.forward_only and "unknown" or cause },
          { verdict.ok, verdict.cause }
        )
      end
    end)
  end

  it("names an inverted scale, of an output and of a cache", function()
    local inputs, prologue = new_inputs "bf16", new {}
    local function options(q_scale, k_scale, pages)
      local cache = { k = pages, slots = { 3, 1, 4, 0, 5, 9, 2, 6, 8, 7 }, k_scale = k_scale }
      return { q_dtype = "f8e4m3", q_scale = q_scale, cache = cache }
    end
    local pages = rl.zeros({ 3, 4, 2, 32 }, { dtype = "f8e5m2", device = "cpu" })
    local scales = rl.tensor({ 0.5, 3 }, { device = "cpu" })
    for name, used in pairs { q_out = { 4, scales }, k_cache = { 0.25, 1 / scales } } do
      local out = prologue:forward(inputs, options(used[1], used[2], pages))
      local verdict = prologue:check(inputs, out, options(0.25, scales, pages))
      assert.same(
        { "scale", "inverted", name },
        { verdict.cause, verdict.value, verdict.worst.tensor }
      )
    end
  end)

  it("names Q's weight on K, and eager rounding with or without a fault", function()
    local inputs, prologue = new_inputs "bf16", new {}
    local function cause(out)
      return prologue:check(inputs, out).cause
    end
    assert.equal("weight", cause(prologue:forward(merge(inputs, { k_weight = inputs.q_weight }))))
    assert.equal("rounding", cause(prologue:forward(inputs, { impl = "unfused" })))
    assert.equal("order", cause(new({ order = "after" }):forward(inputs, { impl = "unfused" })))
    assert.equal("unknown", cause { q = randn({ 2, 5, 4, 32 }, "bf16", 9) })
  end)

  it("names faults of the norm that no option makes, with or without eager rounding", function()
    for seed = 1, 12 do
      local dtype, eager = ({ "f32", "bf16", "f16" })[seed % 3 + 1], seed % 2 == 0
      local x = (randn({ 2, 5, 4, 32 }, "f32", seed) * 2e-2):to { dtype = dtype }
      local wide = x:to { dtype = "f32" }
      local sum = (wide * wide):sum(-1, { keep = true })
      local function judged(eps, rho)
        local n = (wide * rho):to { dtype = eager and dtype or "f32" }
        local y = rope:forward(n, { impl = eager and "unfused" or nil }):to { dtype = dtype }
        return new({ eps = eps }):check({ q = x }, { q = y })
      end
      local verdict = judged(0, sum:rsqrt())
      assert.matches("cause: gain.*0.17.*not divided by N", tostring(verdict))
      verdict = judged(1e-2, 1 / ((sum / 32):sqrt() + 1e-2))
      assert.same({ "eps", "outside" }, { verdict.cause, verdict.value })
      verdict = judged(0, (sum / 31):rsqrt())
      assert.matches("cause: gain.*by N %- 1", tostring(verdict))
    end
  end)

  it("explains a wrong rotation as RoPE does", function()
    for _, dtype in ipairs { "f32", "bf16" } do
      local inputs = new_inputs(dtype)
      for value, wrong in pairs {
        pairing = { pairing = "interleaved" },
        base = { base = 500 },
        rotary_dim = { rotary_dim = 16 },
      } do
        local out = rl.prologue({ rope = rope:with(wrong), norm = {} }):forward(inputs)
        local verdict = new({}):check(inputs, out)
        assert.same({ "rotation", value }, { verdict.cause, verdict.value })
      end
    end
  end)

  it(
    "names an output that was not written, slots that are one off, and FP8 that overflows",
    function()
      local inputs, prologue = new_inputs "bf16", new {}
      for _, value in ipairs { 0, 0 / 0 } do
        assert.equal(
          "unwritten",
          prologue:check(inputs, { q = inputs.q:clone():fill(value) }).cause
        )
      end
      local slots = rl.tensor({ 3, 1, 4, 10, 5, 9, 2, 6, 8, 7 }, { dtype = "i64", device = "cpu" })
      for _, shift in ipairs { -1, 1 } do
        local k = rl.zeros({ 3, 4, 2, 32 }, { dtype = "bf16", device = "cpu" })
        prologue:forward(
          inputs,
          { cache = { k = k, slots = (slots + shift):to { dtype = "i64" } } }
        )
        local verdict = prologue:check(inputs, {}, { cache = { k = k, slots = slots } })
        assert.same({ "slots", shift }, { verdict.cause, verdict.value })
      end
      local options = { q_dtype = "f8e4m3", q_scale = 0.002 }
      local want = prologue:reference(inputs, options).q
      local cast = rl.where(want:abs():gt(464), 0 / 0, want):to { dtype = "f8e4m3" }
      assert.equal("saturation", prologue:check(inputs, { q = cast }, options).cause)
    end
  )

  it("names rows that were skipped, whatever they held, unless others are wrong too", function()
    for seed = 1, 24 do
      math.randomseed(seed)
      local dtype, held = ({ "f32", "bf16", "f16" })[seed % 3 + 1], seed % 4 + 1
      local inputs, prologue = new_inputs(dtype), new { over = seed > 12 and "token" or "head" }
      local options = { q_dtype = held < 4 and seed % 5 == 0 and "f8e4m3" or nil }
      local out, dim = prologue:forward(inputs, options).q, math.random(3)
      local index = math.random(out.shape[dim])
      local stale = held == 4 and inputs.q or inputs.q:clone():fill(({ 0, -7, 0 / 0 })[held])
      out:select(dim, index):copy(stale:select(dim, index):to { dtype = out.dtype })
      local verdict = prologue:check(inputs, { q = out }, options)
      assert.equal("unwritten", verdict.cause, tostring(verdict))
      local name = ({ "0", "-7", "NaN", "the input" })[held]
      assert.matches("rows of q_out hold " .. name .. ",", verdict.finding, 1, true)
      out:select(dim, index % out.shape[dim] + 1):set(1, 1, 1, 100)
      assert.equal("unknown", prologue:check(inputs, { q = out }, options).cause)
    end
  end)

  it("names a token that did not reach the cache", function()
    local inputs, prologue = new_inputs "bf16", new {}
    local k = rl.zeros({ 3, 4, 2, 32 }, { dtype = "f8e4m3", device = "cpu" })
    local slots = { 3, 1, 4, 10, 5, 9, 2, 6, 8, -1 }
    prologue:forward(inputs, { cache = { k = k, slots = slots } })
    slots[10] = 7
    local verdict = prologue:check(inputs, {}, { cache = { k = k, slots = slots } })
    assert.same({ "unwritten", 10 }, { verdict.cause, verdict.worst.index[1] })
  end)

  it("warns of a bound that far positions have widened, and guesses nothing within it", function()
    local inputs, prologue = { q = new_inputs("bf16").q }, new {}
    local g = { q = randn({ 2, 5, 4, 32 }, "bf16", 5) }
    local function judged(offset, arithmetic, spoil)
      local grads = prologue:backward(inputs, g, { offset = offset })
      local options = { backward = g, offset = offset, arithmetic = arithmetic }
      return prologue:check(inputs, { q = (grads.q * spoil):to { dtype = "bf16" } }, options)
    end
    assert.matches("^ok.*dq which is 10%% too large", tostring(judged(130000, "dtype", 1)))
    assert.same({}, judged(0, "f32_angles", 1).warnings)
    assert.equal("gain", judged(130000, "exact", 1.25).cause)
  end)

  it("refuses inputs, or a cache from before, that the call has overwritten", function()
    local inputs, prologue = new_inputs "f32", new {}
    local cache = {
      k = rl.zeros({ 10, 1, 2, 32 }, { device = "cpu" }),
      slots = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 },
    }
    refuses("inputs.k is the memory that the call wrote", function()
      prologue:check(inputs, prologue:forward(inputs, { inplace = true }))
    end)
    refuses("before.k is the memory that the call wrote", function()
      prologue:check(inputs, {}, { cache = cache, before = { k = cache.k } })
    end)
  end)

  it("rejects N - 1 for N, a detour through bf16, and a sum that lacks a row", function()
    local inputs, prologue = new_inputs "f32", new {}
    local out = prologue:forward(inputs)
    assert.is_false(prologue:check(inputs, { q = out.q * math.sqrt(31 / 32), k = out.k }).ok)
    local fp8 = { dtype = "f8e4m3" }
    assert.is_true(prologue:check(inputs, { q = out.q:to(fp8), k = out.k }).ok)
    assert.is_false(
      prologue:check(inputs, { q = out.q:to({ dtype = "bf16" }):to(fp8), k = out.k }).ok
    )

    local g = { q = randn({ 2, 5, 4, 32 }, "f32", 5) }
    local short = { q = g.q:clone() }
    short.q:select(1, 2):select(1, 5):select(1, 4):fill(0)
    local grads =
      merge(prologue:backward(inputs, g), { q_weight = prologue:backward(inputs, short).q_weight })
    assert.equal("dq_weight", prologue:check(inputs, grads, { backward = g }).worst.tensor)
  end)

  it(
    "lets each element of a repeated slot come from any of its tokens, and from no other",
    function()
      local v, prologue = randn({ 1, 3, 1, 32 }, "f32", 1), new()
      local cache = { v = rl.zeros({ 1, 2, 1, 32 }, { device = "cpu" }), slots = { 1, 0, 1 } }
      prologue:forward({ v = v }, { cache = cache })
      for token, is_allowed in ipairs { true, false, true } do
        cache.v:set(1, 2, 1, 9, v:get(1, token, 1, 9))
        assert.equal(is_allowed, prologue:check({ v = v }, {}, { cache = cache }).ok)
      end
    end
  )

  it("keeps apart slots that different numbers of tokens share", function()
    local slots, prologue = { 2, 0, 3, 2, 1, -1, 3, 1, 1, 4, 4, 4 }, new()
    local v = randn({ 1, #slots, 2, 32 }, "f32", 1)
    local cache = { v = rl.zeros({ 1, 5, 2, 32 }, { device = "cpu" }), slots = slots }
    for slot = 0, 4 do
      for token, own in ipairs(slots) do
        prologue:forward({ v = v }, { cache = cache })
        cache.v:set(1, slot + 1, 2, 9, v:get(1, token, 2, 9))
        assert.equal(own == slot, prologue:check({ v = v }, {}, { cache = cache }).ok)
      end
    end
  end)

  it("finds a write to a slot that no token names, and says what it was not given", function()
    local inputs, prologue = new_inputs "f32", new {}
    local before = { k = rl.zeros({ 3, 2, 4, 32 }, { device = "cpu" }) }
    local cache =
      { k = before.k:clone(), layout = "hnd", slots = { 0, 1, 2, 3, 4, 5, 6, 7, 8, -1 } }
    prologue:forward(inputs, { cache = cache })
    cache.k:set(3, 2, 4, 1, -0.0)
    local verdict = prologue:check(inputs, {}, { cache = cache, before = before })
    assert.same({ false, "stray_write" }, { verdict.ok, verdict.cause })
    assert.matches(
      "^FAILED, though .*Slot 11 of k_cache changed.*not checked: q",
      tostring(verdict)
    )
  end)
end)

describe("prologue:conform", function()
  local prologue = rl.prologue { rope = rl.rope { head_dim = 8 }, norm = {} }

  -- Hands the call to a built-in prologue, after `spoil` has changed it.
  local function register(spoil, more)
    local function inputs_of(t)
      return {
        q = t.q,
        k = t.k,
        v = t.v,
        q_weight = t.q_weight,
        k_weight = t.k_weight,
        q_bias = t.q_bias,
        k_bias = t.k_bias,
      }
    end
    prologue:register(
      "mine",
      merge({
        arithmetic = "exact",
        supports = function()
          return true
        end,
        run = function(t, p)
          local options = merge(
            p.places,
            { out = { q = t.q_out, k = t.k_out, v = t.v_out }, q_scale = t.q_scale }
          )
          options.cache = p.cache
            and {
              k = t.k_cache,
              v = t.v_cache,
              slots = t.slots,
              layout = p.cache,
              k_scale = t.k_cache_scale,
              v_scale = t.v_cache_scale,
            }
          local used = spoil(options, t) or p.prologue
          used:forward(inputs_of(t), options)
        end,
      }, more or {})
    )
    return prologue:conform("mine", { device = "cpu", cases = 10 })
  end

  it("passes a right kernel, and gives it only plain problems by default", function()
    local verdict = register(function() end)
    assert.same({ true, 0, false }, { verdict.ok, verdict.unsupported, verdict.backward == true })
    prologue:register("plain", {
      run = function(t, p)
        assert(p.plain and not t.slots and t.q_out ~= t.q)
        p.prologue:forward(
          { q = t.q, q_weight = t.q_weight, q_bias = t.q_bias },
          { out = { q = t.q_out } }
        )
      end,
    })
    verdict = prologue:conform("plain", { device = "cpu", cases = 0 })
    assert.same({ "values", "k_out" }, { verdict.check, verdict.worst.tensor })
  end)

  it("catches a wrong eps, shrinks the case, and can run it again", function()
    local verdict = register(function()
      return rl.prologue { rope = prologue.rope, norm = { eps = 1.2e-6 } }
    end)
    assert.same(
      { "eps", 1.2e-6, 1, 1 },
      { verdict.cause, verdict.value, verdict.case.batch, verdict.case.seq }
    )
    local again = setfenv(loadstring("return " .. verdict.reproduce), { prologue = prologue })()
    assert.equal("eps", again.cause)
  end)

  it("catches a padding token in the last slot, and one scale for all heads", function()
    local verdict = register(function(options, t)
      if t.slots then
        local pages = t.k_cache or t.v_cache
        local last = pages.shape[1] * pages.shape[options.cache.layout == "hnd" and 3 or 2] - 1
        options.cache.slots = rl.where(t.slots:lt(0), last, t.slots):to { dtype = "i64" }
      end
    end)
    assert.equal("guard", verdict.check)
    assert.matches("no token names it", verdict.reason)
    assert.equal(
      "heads",
      register(function(options, t)
        options.q_scale = rl.is_tensor(t.q_scale) and t.q_scale:narrow(1, 1, 1) or t.q_scale
      end).case.scales
    )
  end)

  it("catches a backward that forgets the weight", function()
    local verdict = register(function() end, {
      backward = function(t, p)
        local out = { q = t.dq, k = t.dk }
        p.prologue:backward(
          { q = t.q, k = t.k },
          { q = t.dq_out, k = t.dk_out },
          merge(p.places, { out = out })
        )
      end,
    })
    assert.matches("^backward: FAILED", verdict.reason)
  end)
end)
