local cases = require "support.rope_cases"
local refuses = require "support.refuses"
local rl = require "ropelab"

describe("config on the CPU", function()
  local rope = rl.rope { head_dim = 16 }

  it("gives the right answer with any number of threads", function()
    local plans = cases.plans({ head_dim = 16 }, { layout = cases.LAYOUTS })
    local configs = { { threads = 1 }, { threads = 3 } }
    cases.verify_all({ device = "cpu", dtype = "f32", s = 7 }, { rope = plans, config = configs })
  end)

  it("is reported in a form that a call accepts", function()
    local x = rl.randn({ 1, 2, 3, 16 }, { device = "cpu" })
    local config, kernel = rope:config(x, { config = { threads = 3 } })
    assert.same({ threads = 3 }, config)
    assert.is_true(kernel == "avx2" or kernel == "portable", kernel)
    assert.rope_matches(rope, x, rope:forward(x, { config = rope:config(x) }))
  end)

  it("refuses what it cannot honour", function()
    local x = rl.randn({ 1, 2, 3, 16 }, { device = "cpu" })
    for text, options in pairs {
      ["only threads on a CPU"] = { config = { block_size = 64 } },
      ['did you mean "threads"'] = { config = { thread = 1 } },
      ["config.threads must be an integer"] = { config = { threads = 0 } },
      ["config.threads must be from 1 to"] = { config = { threads = 1e6 } },
      ["config must be a table"] = { config = 4 },
      ["naive takes no config"] = { config = { threads = 1 }, impl = "naive" },
    } do
      refuses(text, function()
        rope:forward(x, options)
      end)
    end
  end)
end)

describe("config on a GPU #cuda", function()
  local VECTOR_BYTES = { f32 = { 4, 8, 16 }, f16 = { 2, 4, 8, 16 }, bf16 = { 2, 4, 8, 16 } }

  local function configs(axes)
    local list = {}
    cases.combine({}, axes, function(config)
      list[#list + 1] = config
    end)
    return list
  end

  -- Three vectors pass through, so that one of them is copied twice.
  local function plans(source)
    local options = { head_dim = 56, rotary_dim = 32, rotary_offset = 24 }
    if source == "freqs" then
      options.freqs = rl.randn({ 9, 32 }, { device = "cuda", seed = 1 }) * 100
    elseif source == "huge freqs" then
      options.freqs = rl.randn({ 9, 32 }, { device = "cuda", seed = 1 }) * 1e9
    end
    return cases.plans(options, { pairing = cases.PAIRINGS })
  end

  for _, dtype in ipairs(cases.DTYPES) do
    for _, source in ipairs { "base", "freqs", "huge freqs" } do
      local fixed = { device = "cuda", dtype = dtype, s = 5, offset = 4 }

      it(("is right at each width and count of heads: %s, %s"):format(dtype, source), function()
        cases.verify_all(fixed, {
          rope = plans(source),
          config = configs {
            vector_bytes = VECTOR_BYTES[dtype],
            heads_per_thread = { 1, 2, 4, 8 },
          },
          inplace = { false, true },
          h = { 3, 11 },
        })
      end)

      it(("is right each way on swapped memory: %s, %s"):format(dtype, source), function()
        cases.verify_all(fixed, {
          rope = plans(source),
          config = configs { heads_per_thread = { 1, 2, 4 } },
          x = { "swapped" },
          y = { "dense", "swapped" },
        })
      end)
    end
  end

  for _, overlap in ipairs { false, true } do
    it(("is right at each block size, with overlap = %s"):format(overlap), function()
      if overlap and not cases.can_overlap() then
        pending "needs sm_90 or later"
      end
      cases.verify_all({ device = "cuda", dtype = "bf16", s = 37 }, {
        rope = plans "base",
        config = configs { block_size = { 32, 64, 96, 128, 256, 512 }, overlap = { overlap } },
      })
    end)
  end

  it("is right at the widest vectors that each alignment allows, and refuses wider", function()
    local widest = { shifted_by_1 = 2, padded_by_1 = 2, spaced = 2, padded_by_2 = 4 }
    widest.shifted_by_2, widest.shifted_by_4, widest.padded = 4, 8, 16
    for memory, bytes in pairs(widest) do
      for _, side in ipairs { "x", "y" } do
        local case = { device = "cuda", dtype = "f16", config = { vector_bytes = bytes } }
        case[side] = memory
        cases.verify_all(case, { rope = plans "base" })
        case.rope, case.config = plans("base")[1], { vector_bytes = 2 * bytes }
        assert.error_matches(function()
          cases.verify(case)
        end, "config.vector_bytes [a-z]+ be")
      end
    end
  end)

  it("is right at wide vectors in each layout and at vast offsets", function()
    cases.verify_all({ device = "cuda", config = { vector_bytes = 16, heads_per_thread = 2 } }, {
      rope = cases.plans({ head_dim = 64 }, { layout = cases.LAYOUTS }),
      dtype = { "f32", "bf16" },
      offset = { 2 ^ 24, 2 ^ 32 - 2, -1 },
    })
  end)

  it("is right at vast offsets with an odd count of pairs", function()
    cases.verify_all({ device = "cuda" }, {
      rope = cases.plans({ head_dim = 14 }, { pairing = cases.PAIRINGS }),
      dtype = cases.DTYPES,
      offset = { 2 ^ 40, -1 },
    })
  end)

  it("keeps a thread's heads within q or k", function()
    local rope, options = rl.rope { head_dim = 32 }, { dtype = "bf16", device = "cuda" }
    local inputs = { rl.randn({ 2, 3, 5, 32 }, options), rl.randn({ 2, 3, 3, 32 }, options) }
    local config = { vector_bytes = 16, heads_per_thread = 2 }
    assert.rope_matches(rope, inputs, { rope:forward(inputs, { config = config }) })
  end)

  it("orders overlapped launches that depend on each other", function()
    if not cases.can_overlap() then
      pending "needs sm_90 or later"
    end
    local rope = rl.rope { head_dim = 64 }
    local plain = rl.randn({ 2, 64, 8, 64 }, { device = "cuda", seed = 1 })
    local overlapped = plain:clone()
    for _, run in ipairs { { plain, false }, { overlapped, true } } do
      for _ = 1, 20 do
        rope:forward(run[1], { inplace = true, config = { overlap = run[2] } })
      end
    end
    cases.assert_equal(overlapped, plain)
  end)

  for _, bulk in ipairs { true, false } do
    it(("is right when staged at each size, with bulk = %s"):format(bulk), function()
      cases.verify_all({ device = "cuda", s = 150, h = 7 }, {
        rope = cases.plans({ head_dim = 72, rotary_dim = 18 }, { layout = cases.LAYOUTS }),
        dtype = cases.DTYPES,
        inplace = { false, true },
        config = configs { stage_bytes = { 1, 2048, 32768 }, bulk = { bulk } },
      })
    end)
  end

  it("names the kernel that runs", function()
    local function kernel(plan, shape, options)
      local x = rl.empty(shape, { dtype = "bf16", device = "cuda" })
      return (select(2, rl.rope(plan):config(x, options)))
    end
    local awkward, large = { head_dim = 72, rotary_dim = 18 }, { 1, 4096, 16, 72 }
    assert.equal("direct", kernel({ head_dim = 128 }, { 1, 4, 8, 128 }))
    assert.equal(cases.can_overlap() and "bulk" or "staged", kernel(awkward, large))
    assert.equal("staged", kernel(awkward, large, { config = { bulk = false } }))
    assert.equal("naive", kernel({ head_dim = 20000, xpos = {} }, { 1, 1, 1, 20000 }))
  end)

  it("is reported in a form that a call accepts", function()
    local rope, x = rl.rope { head_dim = 32 }, rl.randn({ 1, 2, 3, 32 }, { device = "cuda" })
    local wanted = { vector_bytes = 8, heads_per_thread = 2, block_size = 64 }
    assert.same(wanted, rope:config(x, { config = wanted }))
    assert.rope_matches(rope, x, rope:forward(x, { config = rope:config(x) }))
  end)

  it("refuses what it cannot honour", function()
    local rope, x = rl.rope { head_dim = 32 }, rl.randn({ 1, 2, 4, 32 }, { device = "cuda" })
    for _, config in ipairs {
      { vector_bytes = 2 },
      { vector_bytes = 12 },
      { heads_per_thread = 3 },
      { heads_per_thread = 64 },
      { block_size = 48 },
      { block_size = 2048 },
      { stage_bytes = 65536 },
      { threads = 2 },
    } do
      refuses("config." .. next(config), function()
        rope:forward(x, { config = config })
      end)
    end
  end)
end)
