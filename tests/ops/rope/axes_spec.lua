local cases = require "support.rope_cases"
local devices = require "support.devices"
local merge = require("ropelab.base.tables").merge
local oracle = require "support.rope_oracle"
local random = require "ropelab.operator.random"
local refuses = require "support.refuses"
local rl = require "ropelab"

local function draw_plan(device, heads)
  local count, axes = random.integer(1, 9), random.integer(1, 4)
  local options = { head_dim = 2 * count + 3, rotary_dim = 2 * count, rotary_offset = 1 }
  options.pairing = random.pick { "half", "interleaved" }
  options.angles = random.maybe(0.2, { "f32" })
  options.xpos = axes == 1 and random.maybe(0.6, { {}, { scale_base = -7, center = 2.5 } }) or nil
  if random.chance(0.4) then
    local shape = random.pick { { axes, count }, { axes, 1, count }, { axes, heads, count } }
    options.inv_freq = rl.randn(shape, { dtype = "f64", device = device, seed = count }) * 3
    return options, axes
  end
  options.sections = random.list(axes, 0, 0)
  for _ = 1, count do
    local axis = random.integer(1, axes)
    options.sections[axis] = options.sections[axis] + 1
  end
  options.section_freqs = random.pick { "shared", "restart" }
  options.pairing = random.chance(0.4) and "section_half" or options.pairing
  return options, axes
end

local function draw_places(device, axes)
  if random.chance(0.5) then
    local dtype = random.pick { "i32", "f32", "f64" }
    local shape = random.pick { { axes, 2, 9 }, { axes, 1, 9 }, { axes, 9 }, { 9 } }
    return {
      positions = (rl.randn(shape, { device = device, seed = axes }) * 20):to { dtype = dtype },
    }
  end
  local unit = random.pick { 1, 1 / 3 }
  local grid =
    { shape = { 2, 1, 3 }, prefix = random.integer(0, 3), axes = random.list(axes, 1, 3) }
  grid.start, grid.step = random.list(axes, -9, 9, unit), random.list(axes, -4, 4, unit)
  return { grid = grid }
end

for device, title in devices.each "RoPE on several axes" do
  describe(title, function()
    local function randn(shape, dtype)
      return rl.randn(shape, { device = device, dtype = dtype, seed = 1 })
    end

    local function assert_right(rope, x, places)
      for _, impl in ipairs { "fused", "naive" } do
        local y = { rope:forward(x, merge(places, { impl = impl })) }
        local verdict = rope:check(x, y, places)
        assert(verdict.ok, tostring(verdict))
      end
    end

    it("has a reference that follows the definition, on drawn plans and places", function()
      for seed = 1, 200 do
        random.start(seed)
        local options, axes = draw_plan(device, 3)
        local call = merge(draw_places(device, axes), { backward = random.chance(0.5) })
        local rope, x = rl.rope(options), randn { 2, 9, 3, options.head_dim }
        assert.equal(axes, rope.axes)
        local want = oracle(x, options, call):to { device = device }
        assert.close(rope:reference(x, call), want, { atol = 1e-9, rtol = 1e-9 })
      end
    end)

    it("stays exact at a fraction of a high frequency, and of a vast position", function()
      local rope =
        rl.rope { head_dim = 8, inv_freq = { { 15708, 1, 2 ^ 20, 0 }, { 0, 1e-3, 3, 7 } } }
      local positions = { { 0.123456789, -0.987654321, 2 ^ 40 + 0.25 }, { 1e-30, -2 ^ 62, -1e-30 } }
      assert_right(rope, { randn { 1, 3, 2, 8 } }, { positions = positions })
    end)

    it("keeps the bits of tokens before and after the grid", function()
      local rope, x = rl.rope { head_dim = 4, sections = { 1, 1 } }, randn({ 2, 9, 2, 4 }, "bf16")
      x:narrow(2, 1, 2):fill(0 / 0)
      x:narrow(2, 9, 1):fill(-1 / math.huge)
      for _, impl in ipairs { "fused", "naive" } do
        local y = rope:forward(
          x,
          { impl = impl, grid = { shape = { 2, 3 }, prefix = 2, start = { 1, 1 } } }
        )
        for _, part in ipairs { { 1, 2 }, { 9, 1 } } do
          local function bits(tensor)
            return tensor:narrow(2, unpack(part)):clone():bitcast("i32"):totable()
          end
          assert.same(bits(x), bits(y))
        end
      end
    end)

    it("gives Q and K xPos's opposite gains, so that the center cancels in their scores", function()
      local q, k, scores = randn { 1, 6, 1, 16 }, randn { 1, 6, 1, 16 } + 1, {}
      for i, center in ipairs { 0, 40 } do
        local rope = rl.rope { head_dim = 16, xpos = { scale_base = 8, center = center } }
        assert_right(rope, { q, k }, {})
        local q2, k2 = rope:forward { q, k }
        scores[i] = q2:view({ 6, 16 }):matmul(k2:view({ 6, 16 }):permute { 2, 1 })
        assert.is_false(rope:check(k, k2).ok)
        local for_k = rope:with { xpos = { scale_base = -8, center = center } }
        assert.is_true(for_k:check(k, k2).ok)
      end
      assert.close(scores[1], scores[2], { atol = 1e-4, rtol = 1e-4 })
    end)

    it("overflows under xPos only where the answer does, and never to NaN", function()
      local rope = rl.rope { head_dim = 16, xpos = {} }
      local positions = { 4000, 5000, 30000, 36000, 37000, 60000, 1e6, 2 ^ 50 }
      for _, dtype in ipairs(cases.DTYPES) do
        local x = (randn { 1, #positions, 2, 16 } * 1e-3):to { dtype = dtype }
        assert_right(rope, { x, x }, { positions = positions })
      end
    end)

    it("names a position that is not finite", function()
      local rope, x = rl.rope { head_dim = 4 }, randn { 2, 2, 1, 4 }
      for _, bad in ipairs { 0 / 0, math.huge, -2 ^ 63 } do
        local positions = rl.tensor({ { 0, 1 }, { bad, 1 } }, { dtype = "f32", device = device })
        for _, method in ipairs { "forward", "reference" } do
          refuses("that of token 0 in sequence 1", function()
            rope[method](rope, x, { positions = positions })
            rl.sync(device)
          end)
        end
      end
    end)

    it("tabulates pairs in their own order, whatever the pairing", function()
      local rope = rl.rope {
        head_dim = 12,
        sections = { 2, 4 },
        section_freqs = "restart",
        pairing = "section_half",
      }
      local cos, sin = rope:tables(4, { device = device })
      local tabled = rope:with { cos = cos, sin = sin, section_freqs = false }
      local x, places = randn { 1, 12, 2, 12 }, { grid = { shape = { 3, 4 } } }
      assert.rope_matches(rope, x, tabled:forward(x, places), places)
    end)
  end)
end

describe("a plan on several axes", function()
  it("scales each section that restarts as a RoPE of its own", function()
    local scaling = { type = "yarn", factor = 4, original_max_position_embeddings = 64 }
    local whole = rl.rope {
      head_dim = 24,
      sections = { 4, 0, 8 },
      section_freqs = "restart",
      scaling = scaling,
    }
    local first, last =
      rl.rope { head_dim = 8, scaling = scaling }, rl.rope { head_dim = 16, scaling = scaling }
    assert.same(rl.cat({ first:inv_freq(), last:inv_freq() }):totable(), whole:inv_freq():totable())
    assert.equal(first.amplitude, whole.amplitude)
  end)

  it("shows its options, and gives its matrix back", function()
    local matrix = { { { 1, 2 }, { 3, 4 }, { 5, 6 } } }
    local rope = rl.rope { head_dim = 4, inv_freq = matrix, xpos = { center = 3 } }
    assert.same(matrix, rope:inv_freq():totable())
    assert.same({ scale_base = 512, center = 3 }, rope.xpos)
    assert.matches("a matrix %[1, 3, 2%].*scale_base 512, center 3", tostring(rope))
    refuses("each head has its own frequencies", function()
      rope:tables(2)
    end)
  end)

  it("is refused by name where its options are bad, or exclude each other", function()
    local table_ = rl.zeros({ 5, 8 }, { device = "cpu" })
    local longrope = { type = "longrope", factor = 2 }
    for text, options in pairs {
      ["got 1 + 1 + 1 + 2"] = { sections = { 1, 1, 1, 2 } },
      ["needs 3 sections, got 2"] = { sections = { 2, 2 }, section_order = "interleaved" },
      ['"section_half" needs sections'] = { pairing = "section_half" },
      ["section_freqs needs sections"] = { section_freqs = "restart" },
      ["needs sections in blocks"] = {
        sections = { 2, 1, 1 },
        section_order = "interleaved",
        section_freqs = "restart",
      },
      ["cos_sin gives the frequencies"] = {
        sections = { 4 },
        section_freqs = "restart",
        cos_sin = table_,
      },
      ["longrope spans the sections"] = {
        sections = { 4 },
        section_freqs = "restart",
        scaling = longrope,
      },
      ["sections cannot be given with it"] = { sections = { 4 }, inv_freq = { { 1, 1, 1, 1 } } },
      ["with 1 to 4 axes"] = { inv_freq = rl.zeros { 5, 4 } },
      ["[axes, heads, 4]"] = { inv_freq = rl.zeros { 2, 8 } },
      ["xpos is defined on one axis"] = { sections = { 2, 2 }, xpos = {} },
      ["xpos must be a table"] = { xpos = true },
      ['did you mean "center"'] = { xpos = { centre = 1 } },
      ["a number other than 0"] = { xpos = { scale_base = 0 } },
    } do
      refuses(text, function()
        rl.rope(merge(options, { head_dim = 8 }))
      end)
    end
  end)

  it("refuses a call that does not fit it", function()
    local x, ids = rl.randn({ 2, 6, 3, 8 }, { device = "cpu" }), { 0, 1, 2, 3, 4, 5.5 }
    local two, shape = { sections = { 2, 2 } }, { 2, 3 }
    local tabled = { sections = { 2, 2 }, cos_sin = rl.zeros({ 2, 8 }, { device = "cpu" }) }
    for text, row in pairs {
      ["shape [2, 2, 6] or [2, 6], got [3, 6]"] = { two, { positions = { ids, ids, ids } } },
      ["got f16; for fractions"] = {
        two,
        { positions = rl.zeros({ 6 }, { dtype = "f16", device = "cpu" }) },
      },
      ["each of 2 heads, but x has 3"] = { { inv_freq = rl.zeros { 1, 2, 4 } }, {} },
      ["at most 2^20"] = { { inv_freq = { 1, 1, 1, 1e7 } }, { positions = ids } },
      ["rows only for whole positions"] = { tabled, { positions = ids } },
      ["step must be whole"] = { tabled, { grid = { shape = shape, step = { 1, 0.5 } } } },
      ["position 2 is outside the table"] = { tabled, { grid = { shape = shape } } },
      ["6 tokens after a prefix of 1"] = { two, { grid = { shape = shape, prefix = 1 } } },
      ["do not fit in a sequence of 6"] = { two, { grid = { shape = { 2 ^ 30, 2 ^ 30 } } } },
      ["grid places every token"] = { two, { grid = { shape = shape }, offset = 1 } },
      ["has 2 dimensions, but the plan's axes number 1"] = { {}, { grid = { shape = shape } } },
      ["grid.start must be a list with an entry for each"] = {
        two,
        { grid = { shape = shape, start = { 0 } } },
      },
      ["each of grid.axes must be an integer"] = {
        two,
        { grid = { shape = shape, axes = { 0, 1 } } },
      },
      ["within 2^53"] = { two, { grid = { shape = shape, step = { 1, 1e16 } } } },
      ["grid.shape must be a list"] = { two, { grid = {} } },
    } do
      local rope = rl.rope(merge(row[1], { head_dim = 8 }))
      for _, method in ipairs { "forward", "reference" } do
        refuses(text, function()
          rope[method](rope, x, row[2])
        end)
      end
    end
  end)

  it("reaches a registered kernel only if that was written for it", function()
    local seen = {}
    local definition = {
      supports = function()
        return true
      end,
      forward = function(_, _, problem)
        seen[#seen + 1] = { grid = problem.grid, scale_base = problem.rope.xpos.scale_base }
      end,
    }
    local rope, x = rl.rope { head_dim = 8, xpos = {} }, rl.randn { 1, 4, 1, 8 }
    local options = { impl = "axes_probe", grid = { shape = { 3 } } }
    rl.register_rope("axes_probe", definition)
    refuses("without axes = true, so it does not take a grid", function()
      rope:forward(x, options)
    end)
    rl.register_rope("axes_probe", merge(definition, { axes = true }))
    rope:forward({ x, x }, options)
    local grid = { shape = { 3 }, axes = { 1 }, start = { 0 }, step = { 1 }, prefix = 0 }
    assert.same({ { grid = grid, scale_base = 512 }, { grid = grid, scale_base = -512 } }, seen)
  end)
end)
