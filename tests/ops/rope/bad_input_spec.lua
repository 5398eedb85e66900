local cases = require "support.rope_cases"
local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

describe("a plan", function()
  it("refuses bad options by name", function()
    local freqs = rl.zeros({ 4, 8 }, { device = "cpu" })
    for _, row in ipairs {
      { "head_dim must be an integer", {} },
      { "head_dim must be an integer", { head_dim = 8.5 } },
      { "head_dim must be from 2", { head_dim = 2 ^ 32 + 8 } },
      { "must be even", { head_dim = 33 } },
      { "rotary_dim must be at most head_dim", { head_dim = 33, rotary_dim = 34 } },
      { "rotary_dim must be an integer", { head_dim = 8, rotary_dim = 0 } },
      { "rotary_offset must be", { head_dim = 8, rotary_dim = 4, rotary_offset = 5 } },
      { "pairing must be one of half, interleaved", { head_dim = 8, pairing = "neox" } },
      { "layout must be one of", { head_dim = 8, layout = "hsbd" } },
      { "base must be a positive number", { head_dim = 8, base = 0 } },
      { "base must be a positive number", { head_dim = 8, base = 0 / 0 } },
      { 'did you mean "head_dim"', { headdim = 8 } },
      { "freqs must be a tensor", { head_dim = 8, freqs = { 1 } } },
      { "freqs must have shape [S, 4]", { head_dim = 4, freqs = freqs } },
      { "freqs must have dtype", { head_dim = 8, freqs = freqs:to { dtype = "i32" } } },
      { "freqs and base cannot both", { head_dim = 8, freqs = freqs, base = 10 } },
    } do
      refuses(row[1], function()
        rl.rope(row[2])
      end)
    end
  end)
end)

for device, title in devices.each "a bad call" do
  describe(title, function()
    local rope = rl.rope { head_dim = 8 }

    local function randn(shape, dtype)
      return rl.randn(shape or { 2, 3, 4, 8 }, { dtype = dtype, device = device, seed = 1 })
    end

    it("is refused by name, and changes nothing", function()
      local x, freed, rows = randn(), randn(), randn { 1, 4, 4, 8 }
      local out = randn()
      freed:free()
      for _, row in ipairs {
        { "x must be a tensor", 5 },
        { "x must be a tensor, or a list", { x, k = x } },
        { "x must be a tensor, or a list", { x, x, x } },
        { "x has been freed", freed },
        { "x must have the shape of layout bshd", randn { 3, 4, 8 } },
        { "x must have head_dim (8)", randn { 2, 3, 8, 4 } },
        { "x must have dtype f32, f16 or bf16", randn(nil, "f64") },
        { "k must have the dtype of q", { x, randn(nil, "f16") } },
        { "differ only in their heads", { x, randn { 2, 4, 4, 8 } } },
        { 'did you mean "inplace"', x, { in_place = true } },
        { "inplace must be true or false", x, { inplace = 1 } },
        { "impl must be one of", x, { impl = "fast" } },
        { "offset must be an integer", x, { offset = 1.5, inplace = true } },
        { "offset must be an integer", x, { offset = "1" } },
        { "out must have the shape of x", x, { out = rows } },
        { "out must have the dtype of x", x, { out = randn(nil, "f16") } },
        { "out must have one tensor for each", { x, x }, { out = out } },
        { "out and inplace cannot both", x, { out = out, inplace = true } },
        { "out overlaps x", x, { out = x } },
        { "out overlaps x", rows:narrow(2, 1, 3), { out = rows:narrow(2, 2, 3) } },
        { "out cannot be written", x, { out = randn({}):expand(x.shape) } },
        { "x cannot be written", randn({ 8 }):expand(x.shape), { inplace = true } },
        { "q and k overlap", { x, x }, { inplace = true } },
        { "q and k overlap", { x, x }, { out = { out, out } } },
      } do
        for _, direction in ipairs(cases.DIRECTIONS) do
          refuses(row[1], function()
            rope[direction](rope, row[2], row[3])
          end)
        end
      end
      cases.assert_equal(x, randn())
      cases.assert_equal(out, randn())
    end)

    it("cannot read outside freqs", function()
      local tabled = rl.rope { head_dim = 8, freqs = randn { 4, 8 } }
      for _, offset in ipairs { 2, -1, 2 ^ 32 } do
        refuses("outside the table", function()
          tabled:forward(randn(), { offset = offset })
        end)
      end
    end)

    it("to rope:check is refused by name", function()
      local x = randn()
      for _, row in ipairs {
        { "y must be a tensor" },
        { "y must have the shape of x", randn { 2, 3, 1, 8 } },
        { "y must have a floating dtype", x:to { dtype = "i32" } },
        { "y must have one tensor for each", { x, x } },
        { "arithmetic must be one of", x, { arithmetic = "loose" } },
        { "impl must be one of", x, { impl = "fast" } },
        { "atol must be a finite number", x, { atol = -1 } },
        { "backward must be true or false", x, { backward = "yes" } },
      } do
        refuses(row[1], function()
          rope:check(x, row[2], row[3])
        end)
      end
    end)

    it("with a dot for a colon says so", function()
      refuses("with a colon", function()
        rope.forward(randn())
      end)
    end)
  end)
end

describe("a call across devices #cuda", function()
  it("is refused, naming the stray tensor", function()
    local rope, host = rl.rope { head_dim = 8 }, rl.zeros({ 1, 1, 1, 8 }, { device = "cpu" })
    local x = host:to { device = "cuda" }
    for name, body in pairs {
      out = function()
        rope:forward(x, { out = host })
      end,
      k = function()
        rope:forward { x, host }
      end,
      y = function()
        rope:check(x, host)
      end,
      freqs = function()
        rope:with({ freqs = host }):forward(x)
      end,
    } do
      refuses(name .. " must be on device cuda:", body)
    end
  end)
end)
