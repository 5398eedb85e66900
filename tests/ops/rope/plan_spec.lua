local refuses = require "support.refuses"
local rl = require "ropelab"

local CPU = { device = "cpu" }

describe("a plan", function()
  it("shows its options as fields, and cannot change", function()
    local rope = rl.rope { head_dim = 8 }
    local fields = { rope.head_dim, rope.rotary_dim, rope.rotary_offset, rope.amplitude }
    assert.same({ 8, 8, 0, 1 }, fields)
    assert.same({ "half", "bshd", 10000 }, { rope.pairing, rope.layout, rope.base })
    assert.matches("channels 1 to 4 of 8", tostring(rope:with { rotary_dim = 4 }))
    refuses("cannot change", function()
      rope.base = 5
    end)
  end)

  it("has frequencies that follow the rotated width", function()
    local got = rl.rope({ head_dim = 80, rotary_dim = 8 }):inv_freq { device = "cpu" }
    local want = rl.tensor({ 1, 0.1, 0.01, 0.001 }, { dtype = "f64", device = "cpu" })
    assert.close(got, want, { rtol = 1e-15 })
  end)

  it("keeps its frequencies when the tensors that gave them change", function()
    local values = rl.tensor({ 1, 0.5 }, CPU)
    local longrope = {
      type = "longrope",
      short_factor = values,
      max_position_embeddings = 64,
    }
    for _, options in ipairs { { inv_freq = values }, { scaling = longrope } } do
      options.head_dim = 4
      values:fill(2)
      local rope = rl.rope(options)
      local frequencies, cos = rope:inv_freq():totable(), rope:tables(3):totable()
      values:fill(3)
      assert.same(frequencies, rope:with({ layout = "thd" }):inv_freq():totable())
      assert.same(cos, rope:tables(3):totable())
    end
  end)

  it("shares its tables of angles with the plans made from it", function()
    local rows = rl.zeros({ 1, 2 }, CPU)
    local rope = rl.rope({ head_dim = 2, cos_sin = rows }):with { layout = "thd" }
    rows:fill(2)
    assert.same({ { { 2, 2 } } }, rope:forward(rl.tensor({ { { 1, 0 } } }, CPU)):totable())
  end)

  it("shows its scaling and sections, in copies", function()
    local scaling = { type = "linear", factor = 4 }
    local rope = rl.rope { head_dim = 8, scaling = scaling, sections = { 2, 1, 1 } }
    rope.scaling.factor, rope.sections[1] = 9, 9
    assert.same(scaling, rope.scaling)
    assert.same({ 2, 1, 1 }, rope.sections)
    assert.equal("blocks", rope.section_order)
    local plain = rl.rope { head_dim = 8 }
    assert.same({}, { plain.scaling, plain.sections, plain.section_order })
  end)
end)

describe("rope:tables", function()
  local angles = rl.tensor({ { 0, 0, 0, 0 }, { 1, 0.5, 1, 0.5 } }, CPU)
  local SOURCES = { { freqs = angles }, { cos = angles:cos(), sin = angles:sin() } }

  it("gives a column for each pair of a full-width table", function()
    for _, source in ipairs(SOURCES) do
      local rope = rl.rope({ head_dim = 4 }):with(source)
      local cos, sin = rope:tables(2)
      assert.close(cos, angles:narrow(2, 1, 2):cos())
      assert.close(sin, angles:narrow(2, 1, 2):sin())
      assert.same({ 0, 2 }, rope:tables(0).shape)
    end
  end)

  it("refuses a table whose pairs have two angles", function()
    for _, source in ipairs(SOURCES) do
      local rope = rl.rope({ head_dim = 4, pairing = "interleaved" }):with(source)
      refuses("two channels of a pair different angles", function()
        rope:tables(2)
      end)
    end
  end)
end)
