local bytes = require "files.bytes"
local cases = require "support.rope_cases"
local ffi = require "ffi"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

ffi.cdef [[
int cpu_spec_setenv(const char *, const char *, int) __asm__("setenv");
]]

local ORIGINAL = os.getenv "ROPELAB_PORTABLE" or ""
local STREAMED_BYTES = 2 ^ 24
local SIZES = { f32 = 4, f16 = 2, bf16 = 2 }

local function set_portable(value)
  assert.equal(0, ffi.C.cpu_spec_setenv("ROPELAB_PORTABLE", value, 1))
end

local function on_cpu(dtype, seed)
  return { dtype = dtype, device = "cpu", seed = seed }
end

local function restore()
  set_portable(ORIGINAL)
end

-- A plan that only multiplies its one token by `factor`, a tensor of one element.
local function scaling_by(factor, pair_count, pairing)
  local cos, sin =
    factor:view({ 1, 1 }):expand { 1, pair_count }, rl.zeros({ 1, pair_count }, on_cpu "f32")
  return rl.rope { head_dim = 2 * pair_count, pairing = pairing, cos = cos, sin = sin }
end

for portable, path in pairs { ["0"] = "the processor's best path", ["1"] = "the portable path" } do
  describe("the fused CPU kernel on " .. path, function()
    before_each(function()
      set_portable(portable)
    end)
    after_each(restore)

    it("is right at every length of tail", function()
      for pair_count = 1, 33 do
        local slice =
          { head_dim = 2 * pair_count + 4, rotary_dim = 2 * pair_count, rotary_offset = 2 }
        cases.verify_all({ device = "cpu", offset = 1000, x = "shifted_by_1" }, {
          rope = cases.plans(slice, { pairing = cases.PAIRINGS }),
          dtype = cases.DTYPES,
          inplace = { false, true },
        })
      end
    end)

    it("is right with every source of angles", function()
      local function random(columns, dtype)
        return rl.randn({ 3, columns }, on_cpu(dtype, columns))
      end
      for _, source in ipairs {
        { angles = "f32" },
        { freqs = random(54, "f32") * 100 },
        { freqs = random(54, "f32") * 1e6 },
        { cos = random(27, "bf16"), sin = random(28, "bf16"):narrow(2, 2, 27) },
        { cos = random(54, "f16"), sin = random(55, "f16"):narrow(2, 2, 54) },
        { cos_sin = random(54, "f32") },
      } do
        source.head_dim = 54
        cases.verify_all({ device = "cpu", dtype = source.cos and source.cos.dtype or "f32" }, {
          rope = cases.plans(source, { pairing = cases.PAIRINGS }),
        })
      end
    end)

    it("rounds to nearest even, through ties, subnormals and overflow", function()
      local axes = { dtype = { "f16", "bf16" }, pairing = cases.PAIRINGS }
      axes.pair_count = { 27, 32 }
      axes.factor = { 1.5, 1.5 * 2 ^ -16, 1.5 * 2 ^ 15, 1.5 * 2 ^ -126, 1.5 * 2 ^ 127 }
      cases.combine({}, axes, function(case)
        local factor = rl.full({ 1 }, case.factor, on_cpu "f32")
        local x = rl.randn({ 1, 1, 200, 2 * case.pair_count }, on_cpu(case.dtype, 3))
        local want = (x:to { dtype = "f32" } * factor):to { dtype = case.dtype }
        local got = scaling_by(factor, case.pair_count, case.pairing):forward(x)
        assert.same(want:totable(), got:totable(), cases.describe(case))
      end)
    end)

    it("keeps a NaN whose payload would carry when rounded", function()
      local function all_ones(dtype, count)
        local size = count * SIZES[dtype]
        local entry = bytes.entry("t", dtype:upper(), ("[%d]"):format(count), 0, size)
        local text = bytes.safetensors("{" .. entry .. "}", ("\255"):rep(size))
        return support.with_folder({ ["t.safetensors"] = text }, function(folder)
          return rl.load(folder .. "/t.safetensors", { device = "cpu" }).t
        end)
      end
      local axes = { dtype = cases.DTYPES, pairing = cases.PAIRINGS, width = { 54, 64 } }
      cases.combine({}, axes, function(case)
        local shape = { 1, 1, 4, case.width }
        local nans = rl.full(shape, 0 / 0, on_cpu(case.dtype))
        local from_table = scaling_by(all_ones("f32", 1), case.width / 2, case.pairing)
        cases.assert_equal(from_table:forward(rl.full(shape, 1, on_cpu(case.dtype))), nans)
        local plain = rl.rope { head_dim = case.width, pairing = case.pairing }
        cases.assert_equal(plain:forward(all_ones(case.dtype, 4 * case.width):view(shape)), nans)
      end)
    end)
  end)
end

describe("a CPU copy that is large enough to stream", function()
  it("moves every element and no more, at any alignment", function()
    local count, options = STREAMED_BYTES / 4 + 37, on_cpu "i32"
    local from = rl.arange(count + 1, { dtype = "i32", device = "cpu" }):narrow(1, 2, count)
    for _, skipped in ipairs { 1, 16, 27 } do
      local buffer = rl.full({ skipped + count + 1 }, -1, options)
      cases.assert_equal(buffer:narrow(1, skipped + 1, count):copy(from), from)
      assert.same({ -1, -1 }, { buffer:get(skipped), buffer:get(skipped + count + 1) })
    end
  end)
end)

describe("the fused CPU kernel", function()
  after_each(restore)

  -- The answer for one sequence, which is too small to stream, must be the answer for them all.
  it("gives the same bits when an output is large enough to stream", function()
    set_portable "0"
    local plans = {
      { head_dim = 128 },
      { head_dim = 80, layout = "bhsd" },
      { head_dim = 96, rotary_dim = 40, rotary_offset = 8, pairing = "interleaved" },
      { head_dim = 64, rotary_dim = 32, rotary_offset = 2 },
      { head_dim = 64, rotary_dim = 40 },
      { head_dim = 66, rotary_dim = 64 },
    }
    local function verify(case)
      local rope, options = rl.rope(case.plan), on_cpu(case.dtype, 5)
      local sizes = { b = 1, s = 32, h = 8, d = rope.head_dim }
      local one = rl.randn(cases.shape(rope.layout, sizes), options)
      sizes.b = math.ceil(STREAMED_BYTES / SIZES[case.dtype] / one:numel())
      local y = cases.place(rope.layout, sizes, cases.MEMORY[case.y], options)
      rope:forward(one:expand(y.shape), { out = y, config = { threads = 2 } })
      local want = rope:forward(one)
      assert.rope_matches(rope, one, want)
      cases.assert_equal(y, want:expand(y.shape), cases.describe(case))
      y:free()
    end
    cases.combine({ y = "dense" }, { plan = plans, dtype = cases.DTYPES }, verify)
    cases.combine({ plan = plans[1], dtype = "bf16" }, { y = { "shifted_by_1", "padded" } }, verify)
  end)

  -- Only the AVX2 path fuses the multiplication with the addition, and keeps this product's tail.
  local function cancellation()
    local value = 1 + 2 ^ -12
    local entries = rl.full({ 1, 8 }, value, on_cpu "f32")
    local rope = rl.rope { head_dim = 16, cos = entries, sin = entries }
    return rope:forward(rl.full({ 1, 1, 1, 16 }, value, on_cpu "f32")):get(1, 1, 1, 1)
  end

  it("takes the AVX2 path where the processor has it", function()
    set_portable ""
    local flags = (support.read "/proc/cpuinfo"):match "\nflags[^\n]*" or ""
    local has_all = flags:find " avx2" and flags:find " f16c" and flags:find " fma%f[%W]"
    assert.equal(has_all and 2 ^ -24 or 0, cancellation())
  end)

  it("takes the portable path under ROPELAB_PORTABLE=1", function()
    set_portable "1"
    assert.equal(0, cancellation())
  end)

  it("refuses any other ROPELAB_PORTABLE", function()
    set_portable "yes"
    refuses('ROPELAB_PORTABLE must be 0 or 1, got "yes"', function()
      local x = rl.zeros({ 1, 1, 1, 2 }, on_cpu "f32")
      rl.rope({ head_dim = 2 }):forward(x)
    end)
  end)

  it("is checked and timed beside a copy by the cpu_limit study", function()
    local study = support.scripts .. "/sweeps/cpu_limit.lua"
    local result = support.ropelab(
      { "--device", "cpu", "--set", "seq=2", "--set", "dtype=f16", study },
      { env = support.without_gpu() }
    )
    assert.equal(0, result.status, result.stderr)
    assert.matches("fused.*copy.*%d%%", result.stdout)
  end)
end)
