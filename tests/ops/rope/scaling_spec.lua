local refuses = require "support.refuses"
local rl = require "ropelab"

local L, M = "original_max_position_embeddings", "max_position_embeddings"

-- Four pairs, whose plain frequencies are 1, 0.1, 0.01 and 0.001.
local function scaled(scaling, seq_len)
  return rl.rope { head_dim = 8, scaling = scaling, seq_len = seq_len }
end

local function assert_frequencies(want, rope)
  assert.close(rope:inv_freq(), rl.tensor(want, { dtype = "f64" }), { atol = 0, rtol = 1e-6 })
end

describe("scaling", function()
  it("linear divides every frequency", function()
    assert_frequencies({ 0.25, 0.025, 0.0025, 0.00025 }, scaled { type = "linear", factor = 4 })
  end)

  it("dynamic raises the base only past the trained length", function()
    local scaling = { rope_type = "dynamic", factor = 2, [M] = 2048 }
    local rope = rl.rope { head_dim = 128, scaling = scaling, seq_len = 4096 }
    assert.near(30527.74, rope:inv_freq():get(2) ^ -64, 0.01)
    assert_frequencies({ 1 }, rope:with { rotary_dim = 2 })
    assert_frequencies({ 1, 0.1, 0.01, 0.001 }, scaled(scaling, 100))
    assert_frequencies({ 1, 0.1, 0.01, 0.001 }, scaled(scaling))
  end)

  it("llama3 keeps fast pairs, slows slow ones and blends between", function()
    local scaling =
      { type = "llama3", factor = 8, low_freq_factor = 1, high_freq_factor = 4, [L] = 1000 }
    assert_frequencies({ 1, 0.1, 0.002975353, 0.000125 }, scaled(scaling))
    scaling.high_freq_factor = 1
    assert_frequencies({ 1, 0.1, 0.01, 0.000125 }, scaled(scaling))
  end)

  it("yarn ramps between whole pairs, unless truncate is false", function()
    local scaling = { type = "yarn", factor = 4, [L] = 4096 }
    assert_frequencies({ 1, 0.1, 0.00625, 0.00025 }, scaled(scaling))
    scaling.truncate = false -- the ramp now runs from 1.309030 to 2.814180
    assert_frequencies({ 1, 0.1, 0.006556972, 0.00025 }, scaled(scaling))
  end)

  it("yarn reads the betas, and finds a missing factor from the lengths", function()
    local scaling = { type = "yarn", [L] = 4096, [M] = 16384, beta_fast = 100, beta_slow = 10 }
    assert_frequencies({ 1, 0.0625, 0.0025, 0.00025 }, scaled(scaling))
  end)

  it("yarn sets the amplitude", function()
    local function amplitude(scaling)
      scaling.type, scaling[L], scaling[M] = "yarn", 32768, 32768
      return scaled(scaling).amplitude
    end
    assert.equal(1, amplitude { factor = 64, attention_factor = 1 })
    assert.near(1.138629, amplitude { factor = 4 }, 1e-6)
    assert.near(1.138629, amplitude { factor = 4, mscale = 2, mscale_all_dim = 0 }, 1e-6)
    assert.near(1.121751, amplitude { factor = 4, mscale = 2, mscale_all_dim = 1 }, 1e-6)
    assert.equal(1, amplitude { factor = 0.5 })
  end)

  it("longrope takes the long factors only past the original length", function()
    local scaling = { type = "su", [L] = 4096, [M] = 131072 }
    scaling.short_factor, scaling.long_factor = { 1, 1, 2, 2 }, { 2, 4, 5, 10 }
    assert_frequencies({ 1, 0.1, 0.005, 0.0005 }, scaled(scaling, 4096))
    assert_frequencies({ 0.5, 0.025, 0.002, 0.0001 }, scaled(scaling, 4097))
    assert.near(math.sqrt(17 / 12), scaled(scaling).amplitude, 1e-12)
    scaling.attention_factor = 1.5
    assert.equal(1.5, scaled(scaling).amplitude)
  end)

  it("proportional stops the last pairs, and spaces the rest over the whole head", function()
    local scaling = { type = "proportional", partial_rotary_factor = 0.6, factor = 2 }
    assert_frequencies({ 0.5, 0.05, 0, 0 }, scaled(scaling))
  end)

  it("names what is wrong", function()
    for text, scaling in pairs {
      ['got "ntk"'] = { type = "ntk" },
      ["needs a positive factor"] = { type = "linear" },
      ["needs a positive " .. M] = { type = "dynamic", factor = 2 },
      ["needs a positive " .. L] = { type = "yarn", factor = 2 },
      ['did you mean "factor"'] = { type = "linear", facter = 2 },
      ["scaling.factor must be a positive"] = { type = "linear", factor = 0 },
      ["short_factor must have one"] = { type = "su", factor = 2, [L] = 8, short_factor = { 1 } },
      ["short_factor"] = { type = "longrope", factor = 2, [L] = 8 },
      ["but rope_type"] = { type = "linear", rope_type = "yarn", factor = 2 },
    } do
      refuses(text, function()
        rl.rope { head_dim = 8, scaling = scaling }
      end)
    end
  end)
end)
