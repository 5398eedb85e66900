local json = require "ropelab.base.json"
local rl = require "ropelab"
local support = require "support"

describe("ropelab explain", function()
  local CONFIG =
    '{"model_type": "llama", "hidden_size": 64, "num_attention_heads": 2, "rope_theta": 5e5}'
  local GEMMA = '{"model_type": "gemma3_text", "head_dim": 32}'

  local function run(...)
    local args = { "explain", ... }
    return support.with_folder(
      { ["config.json"] = CONFIG, ["gemma.json"] = GEMMA },
      function(folder)
        local x = rl.randn({ 2, 9, 2, 32 }, { device = "cpu" })
        local y = rl.rope({ head_dim = 32, base = 5e5 }):forward(x, { offset = -4 })
        rl.save(folder .. "/x.npy", x)
        rl.save(folder .. "/y.npy", y)
        rl.save(
          folder .. "/all.safetensors",
          { x = x, y = y, ids = rl.arange(9, { device = "cpu" }) - 4 }
        )
        return support.ropelab(args, { cwd = folder })
      end
    )
  end

  it("names the cause, and fails", function()
    local result = run("x.npy", "y.npy", "--offset", "-4")
    assert.equal(1, result.status, result.stderr)
    assert.matches("cause: base %(500000%)", result.stdout)
    assert.matches("offset = %-4\n$", run("x.npy", "y.npy", "--model", "config.json").stdout)
  end)

  it("passes a right output, from named tensors", function()
    local file = "all.safetensors:"
    local result = run(file .. "x", file .. "y", "--base=5e5", "--positions", file .. "ids")
    assert.equal(0, result.status, result.stderr)
    assert.matches("cause: correct", result.stdout)
  end)

  it("calls the layer type by its flag", function()
    local result = run("x.npy", "y.npy", "--model", "gemma.json")
    assert.matches("--layer-type", result.stderr, 1, true)
    assert.not_matches("layer_type%f[^%w]", result.stderr)
    result = run("x.npy", "y.npy", "--model", "gemma.json", "--layer-type", "full_attention")
    assert.matches("causes: base, offset", result.stdout)
  end)

  it("gives one JSON object", function()
    local result = run("x.npy", "y.npy", "--offset", "-4", "--format", "json")
    local said = json.decode(result.stdout, "stdout")
    assert.same({ 1, false, "base", 5e5 }, { result.status, said.ok, said.cause, said.value })
    assert.matches("^rope: ", said.plan)
  end)

  it("takes a model's folder, and lets none remove an option", function()
    local result = run("x.npy", "y.npy", "--model", ".", "--offset=-4", "--scaling", "none")
    assert.equal(0, result.status, result.stderr)
  end)

  it("refuses wrong usage by name", function()
    for expected, result in pairs {
      ["two tensors"] = run "x.npy",
      ["it holds ids, x, y"] = run("all.safetensors", "y.npy"),
      ["--base must be a number"] = run("x.npy", "y.npy", "--base", "big"),
      ["explain: pairing must be one of"] = run("x.npy", "y.npy", "--pairing", "odd"),
      ["--scaling: invalid JSON"] = run("x.npy", "y.npy", "--scaling", "{"),
      ["explain: positions must have shape"] = run("x.npy", "y.npy", "--positions", "1,2"),
      ["z.npy: cannot read the file"] = run("x.npy", "z.npy"),
      ["neither a .npy"] = run("x.npy", "y.npy", "--cos-sin", "config.json"),
      ["cannot read absent.json"] = run("x.npy", "y.npy", "--model", "absent.json"),
      ["not the same tokens"] = run("x.npy", "all.safetensors:ids", "--head-dim", "32"),
      ["unless it is json"] = run("x.npy", "y.npy", "--format", "csv"),
      ["--pairing"] = run("x.npy", "y.npy", "--paring", "half"),
    } do
      assert.equal(2, result.status)
      assert.matches(expected, result.stderr, 1, true)
    end
  end)
end)

describe("why_allclose_fails.lua", function()
  it("shows two right results that are not close, and explains", function()
    local result = support.ropelab { support.scripts .. "/sweeps/why_allclose_fails.lua" }
    assert.equal(0, result.status, result.stderr)
    local output = result.stdout
    assert.matches("^fused against f64:\tok.*\neager against f64:\tok.*allclose.*FAILED", output)
    assert.matches("cause: correct.*atol = %S+, rtol = %S+\n$", output)
  end)
end)
