local cases = require "support.rope_cases"
local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"

describe("a plan's sections and sources of angles", function()
  it("are refused by name when they are bad, or exclude each other", function()
    local function zeros(shape, dtype)
      return rl.zeros(shape, { dtype = dtype, device = "cpu" })
    end
    local half, full, per_token = zeros { 5, 4 }, zeros { 5, 8 }, zeros { 2, 5, 4 }
    for _, row in ipairs {
      { "sections must be a list of 1 to 4", { sections = { 1, 1, 1, 1, 0 } } },
      { "sections[2] must be an integer", { sections = { 3, -1, 2 } } },
      { "sections must add up to the 4 pairs", { sections = { 4, 2, 2 } } },
      { "sections must add up", { sections = { 0, 0, 0 } } },
      { "section_order needs sections", { section_order = "blocks" } },
      { "section_order must be one of", { sections = { 2, 1, 1 }, section_order = "half" } },
      { "sections cannot apply", { sections = { 2, 1, 1 }, cos = per_token, sin = per_token } },
      { "cos and sin must be given together", { cos = half } },
      { "cos and sin must be given together", { sin = half } },
      { "sin must have the shape and dtype of cos", { cos = half, sin = full } },
      { "sin must have the shape and dtype of cos", { cos = half, sin = zeros({ 5, 4 }, "f16") } },
      { "cos must have shape", { cos = zeros { 5, 6 }, sin = zeros { 5, 6 } } },
      { "cos must have shape", { cos = zeros { 2, 1, 5, 4 }, sin = zeros { 2, 1, 5, 4 } } },
      { "cos must have shape", { cos = zeros {}, sin = zeros {} } },
      { "cos_sin must have shape [S, 8]", { cos_sin = half } },
      { "cos_sin must have dtype", { cos_sin = zeros({ 5, 8 }, "f64") } },
      { "cos and cos_sin cannot both", { cos = half, sin = half, cos_sin = full } },
      { "freqs and cos cannot both", { cos = half, sin = half, freqs = full } },
      { "cos_sin and inv_freq cannot both", { cos_sin = full, inv_freq = { 1, 1, 1, 1 } } },
      { "and scaling cannot both", { cos_sin = full, scaling = { type = "linear", factor = 2 } } },
      { 'and angles = "f32" cannot both', { cos_sin = full, angles = "f32" } },
      { "inv_freq must have one value for each pair", { inv_freq = { 1, 2 } } },
      { "inv_freq gives the frequencies", { inv_freq = { 1, 1, 1, 1 }, base = 10 } },
      { "angles must be one of", { angles = "f16" } },
      { "amplitude must be a positive number", { amplitude = 0 } },
      { "amplitude must be within f32's range", { amplitude = 1e60 } },
    } do
      row[2].head_dim = 8
      refuses(row[1], function()
        rl.rope(row[2])
      end)
    end
  end)
end)

local function specify(device)
  local function randn(shape, dtype)
    return rl.randn(shape, { dtype = dtype, device = device, seed = 1 })
  end

  local function tensor(values, dtype)
    return rl.tensor(values, { dtype = dtype, device = device })
  end

  local function assert_all_refused(options, shape, rows)
    options.head_dim = 8
    local rope, x = rl.rope(options), randn(shape)
    for _, row in ipairs(rows) do
      row[2].inplace = true
      for _, method in ipairs { "forward", "backward", "reference" } do
        refuses(row[1], function()
          rope[method](rope, x, row[2])
        end)
      end
    end
    cases.assert_equal(x, randn(shape))
  end

  it("is refused by name for a batch, and changes nothing", function()
    local ids = { 0, 1, 2 }
    assert_all_refused({}, { 2, 3, 4, 8 }, {
      { "positions must have dtype i32 or i64, got bf16", { positions = tensor(ids, "bf16") } },
      { "positions must be a tensor or a list", { positions = 3 } },
      { "each entry of positions", { positions = { 0, "1", 2 } } },
      { "positions must be rectangular", { positions = { ids, { 0 } } } },
      { "positions must have shape [2, 3] or [3]", { positions = { 0, 1 } } },
      { "positions must have shape [2, 3] or [3]", { positions = { ids, ids, ids } } },
      { "positions must have shape [2, 3] or [3]", { positions = { { ids }, { ids }, { ids } } } },
      { "positions must have shape [2, 3] or [3]", { positions = tensor(1, "i64") } },
      { "positions places every token", { positions = ids, offset = 1 } },
      { "positions places every token", { positions = ids, offset = { 1, 2 } } },
      { "positions places every token", { positions = ids, cp = { 2, 0 } } },
      { "offset must have one value for each sequence, shape [2]", { offset = ids } },
      { "offset must have dtype i32 or i64", { offset = tensor { 1, 2 } } },
      { "cu_seqlens needs a plan with layout thd", { cu_seqlens = { 0, 3 } } },
      { "cp must be a table", { cp = 2 } },
      { "cp's size must be an integer", { cp = { 0, 0 } } },
      { "cp's rank must be an integer", { cp = { 2 } } },
      { "cp's rank must be an integer", { cp = { 2, 2 } } },
      { "cp must be { size, rank }", { cp = { 4, 1, size = 2 } } },
      { "cp must be { size, rank }", { cp = { 2, 0, rank = 1 } } },
      { "seq must be even", { cp = { 2, 1 } } },
      { "2^31 tokens or more", { cp = { 2 ^ 30, 0 } } },
    })
  end)

  it("is refused by name for packed tokens", function()
    assert_all_refused({ layout = "thd" }, { 2, 4, 8 }, {
      { "cu_seqlens must have dtype i32 or i64", { cu_seqlens = tensor { 0, 2 } } },
      { "cu_seqlens must have shape [sequences + 1]", { cu_seqlens = {} } },
      { "cu_seqlens must have shape [sequences + 1]", { cu_seqlens = { { 0, 2 } } } },
      { "one value for each sequence, shape [2]", { cu_seqlens = { 0, 1, 2 }, offset = { 1 } } },
      { "positions places every token", { cu_seqlens = { 0, 2 }, positions = { 0, 1 } } },
    })
  end)

  it("is refused by name for M-RoPE and for tables", function()
    local shape, per_token, ids = { 2, 3, 4, 8 }, randn { 2, 3, 4 }, { 0, 1, 2 }
    assert_all_refused({ sections = { 2, 1, 1 } }, shape, {
      { "positions must have shape [3, 2, 3] or [3, 3]", { positions = { ids, ids } } },
    })
    assert_all_refused({ cos = per_token, sin = per_token }, shape, {
      { "cos has a row for each token", { offset = 1 } },
      { "cos has a row for each token", { positions = ids } },
    })
    assert_all_refused({ cos = per_token, sin = per_token }, { 2, 2, 4, 8 }, {
      { "its shape must start [2, 2]", {} },
    })
    assert_all_refused({ cos_sin = randn({ 5, 8 }, "f16") }, shape, {
      { "cos_sin must have dtype f32 or the input's", {} },
    })
  end)

  it("cannot write over its own table", function()
    local x = randn { 1, 3, 1, 8 }
    local rope = rl.rope { head_dim = 8, cos_sin = x:view { 3, 8 } }
    refuses("x overlaps cos_sin", function()
      rope:forward(x, { inplace = true })
    end)
  end)

  -- A CPU raises at once. A GPU call returns, and the next synchronisation raises, once.
  local function assert_found(text, rope, call)
    local sizes, options = { t = 10, h = 2, d = 8 }, { device = device }
    local x = randn { 10, 2, 8 }
    for _, impl in ipairs(cases.IMPLS) do
      local y = cases.place("thd", sizes, cases.MEMORY.padded, options, 256)
      local buffer = require("ropelab.tensor.storage").span(y)
      local before = buffer:clone()
      call.impl, call.out = impl, y
      local function run()
        rope:forward(x, call)
      end
      if device == "cpu" then
        refuses(text, run)
      else
        run()
        refuses(text, function()
          rl.sync()
        end)
      end
      rl.sync()
      y:fill(before:get(1))
      cases.assert_equal(buffer, before, impl .. " wrote outside its output")
      local plain = rl.rope { head_dim = 8, layout = "thd" }
      y = plain:forward(x, { impl = impl })
      assert.rope_matches(plain, x, y, { arithmetic = cases.ARITHMETIC[impl] })
    end
    refuses(text, function()
      rope:reference(x, call)
    end)
  end

  it("reports bad boundaries, and leaves no error behind", function()
    local plans = {
      rl.rope { head_dim = 8, layout = "thd" },
      rl.rope { head_dim = 8, layout = "thd", cos_sin = randn { 64, 8 } },
    }
    for _, row in ipairs {
      { "cu_seqlens must not decrease", { 0, 5, 3, 10 } },
      { "cu_seqlens must not decrease", { 0, -2 ^ 40, 10 } },
      { "cu_seqlens reaches 12, but there are only 10 tokens", { 0, 12 } },
      { "cu_seqlens reaches 4294967306", { 0, 2 ^ 32 + 10 } },
      { "cu_seqlens must start at 0", { 1, 10 } },
      { "cu_seqlens must start at 0", { -2 ^ 40, 10 } },
      { "which cp cannot cut into 4 equal chunks", { 0, 6, 20 }, { 2, 1 } },
    } do
      for _, rope in ipairs(plans) do
        assert_found(row[1], rope, { cu_seqlens = tensor(row[2], "i64"), cp = row[3] })
      end
    end
  end)

  it("reports bad boundaries of an empty tensor too", function()
    local rope = rl.rope { head_dim = 8, layout = "thd" }
    for _, row in ipairs {
      { "cu_seqlens reaches 5, but there are only 0 tokens", { 0, 2, 8 }, { 0, 5 } },
      { "cu_seqlens must start at 0", { 0, 2, 8 }, { -1, 0 } },
      { "cu_seqlens must not decrease", { 10, 0, 8 }, { 0, 5, 3, 10 } },
    } do
      for _, impl in ipairs(cases.IMPLS) do
        for _, method in ipairs { "forward", "backward", "reference" } do
          refuses(row[1], function()
            rope[method](rope, randn(row[2]), { cu_seqlens = row[3], impl = impl })
            rl.sync()
          end)
        end
      end
    end
    rope:forward(randn { 10, 0, 8 }, { cu_seqlens = { 0, 3, 10 } })
    rl.sync()
  end)

  it("reports positions outside a table, without wrapping, and leaves no error behind", function()
    local rows = randn { 16, 8 }
    for _, options in ipairs { { freqs = rows }, { cos_sin = rows }, { cos = rows, sin = rows } } do
      options.head_dim, options.layout = 8, "thd"
      local rope = rl.rope(options)
      for _, position in ipairs { 16, -1, 2 ^ 32 + 3 } do
        local text = ("position %d is outside the table, which has 16 rows"):format(position)
        local ids = rl.zeros({ 3, 10 }, { dtype = "i64", device = device }):set(3, 7, position)
        assert_found(text, rope, { positions = ids:select(1, 3) })
        assert_found(text, rope:with { sections = { 2, 1, 1 } }, { positions = ids })
        assert_found(text, rope, { cu_seqlens = { 0, 9, 10 }, offset = { 0, position } })
      end
      assert_found("is outside the table", rope, { cp = { 2, 0 } })
    end
  end)
end

for device, title in devices.each "a call with bad positions" do
  describe(title, function()
    specify(device)
  end)
end

describe("positions on another device #cuda", function()
  it("are refused by name", function()
    local rope = rl.rope { head_dim = 8, layout = "thd" }
    local x = rl.randn({ 2, 1, 8 }, { device = "cuda" })
    for name, values in pairs { positions = { 0, 1 }, cu_seqlens = { 0, 2 }, offset = { 1 } } do
      local call = { [name] = rl.tensor(values, { dtype = "i32", device = "cpu" }) }
      refuses(name, function()
        rope:forward(x, call)
      end)
    end
  end)
end)
