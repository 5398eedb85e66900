local json = require "ropelab.base.json"
local merge = require("ropelab.base.tables").merge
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

describe("ropelab explain on what transformers leaves", function()
  local eager = require "support.eager_rope"
  local LLAMA =
    { model_type = "llama", head_dim = 32, rope_scaling = { type = "linear", factor = 4 } }

  -- The tensors of an eager model in bf16, with its tables in half order.
  local function dump(plan, mistakes)
    local rope, x = rl.rope(plan), rl.randn({ 1, 40, 2, 32 }, { dtype = "bf16", device = "cpu" })
    local positions = rl.arange(40, { device = "cpu" }):view { 1, 1, 40 }
    local how = merge({ plan = plan, positions = positions }, mistakes or {})
    local cos, sin = rope:tables(40, { dtype = "bf16", device = "cpu" })
    local y = eager.rotate(x, how, "bf16")
    return { x = x, y = y, cos = rl.cat({ cos, cos }, 2), sin = rl.cat({ sin, sin }, 2) }
  end

  local function explain(tensors, config, words)
    local args =
      { "explain", "d.safetensors:x", "d.safetensors:y", "--format=json", "--arithmetic=auto" }
    words = words:gsub("TABLES", "--cos d.safetensors:cos --sin d.safetensors:sin")
    for word in words:gmatch "%S+" do
      args[#args + 1] = word
    end
    return support.with_folder({ ["config.json"] = json.encode(config) }, function(folder)
      rl.save(folder .. "/d.safetensors", tensors)
      local result = support.ropelab(args, { cwd = folder })
      assert.is_true(result.status < 2, result.stderr)
      return json.decode(result.stdout, "stdout")
    end)
  end

  it("reads tables in 16 bits, and advises flags that can go with them", function()
    local tensors = dump { head_dim = 32 }
    assert.is_true(explain(tensors, {}, "TABLES").ok)
    tensors.y = rl.rope({ head_dim = 32, base = 500 }):forward(tensors.x)
    local said = explain(tensors, {}, "TABLES")
    assert.same({ "base", 500 }, { said.cause, said.value })
    assert.is_true(explain(tensors, {}, "TABLES " .. said.flags).ok)
  end)

  it("warns of tables that are not the model's", function()
    local warnings =
      table.concat(explain(dump { head_dim = 32 }, LLAMA, "TABLES --model .").warnings)
    assert.matches("tables are not the model's.*without the plan's scaling", warnings)
    local right = dump { head_dim = 32, scaling = LLAMA.rope_scaling }
    assert.same({}, explain(right, LLAMA, "TABLES --model .").warnings)
  end)

  -- Two sequences far apart, with a row of the tables for each token.
  local function by_token(plan)
    local rope, x = rl.rope(plan), rl.randn({ 2, 40, 2, 32 }, { device = "cpu", seed = 1 })
    local ids = rl.arange(40, { device = "cpu" })
      + rl.tensor({ { 300 }, { 900 } }, { dtype = "i64", device = "cpu" })
    local tensors = { x = x, y = rope:forward(x, { positions = ids }), ids = ids }
    for i, whole in ipairs { rope:tables(1000, { device = "cpu" }) } do
      tensors[i == 1 and "cos" or "sin"] = whole:index_select(1, ids:view { -1 }):view { 2, 40, 16 }
    end
    return tensors
  end

  it("blames no positions where tables for each token are the fault", function()
    local tensors = by_token { head_dim = 32, base = 500 }
    local warnings = table.concat(explain(tensors, LLAMA, "TABLES --model .").warnings)
    assert.matches("tables are not the model's", warnings)
    assert.not_matches("late", warnings)
    tensors.y = by_token({ head_dim = 32 }).y
    local said = explain(tensors, {}, "TABLES --positions d.safetensors:ids")
    assert.same({ { "base" }, 10000 }, { said.causes, said.value })
    assert.matches("need no positions", said.notes[1])
    assert.is_true(explain(tensors, {}, "--positions d.safetensors:ids " .. said.flags).ok)
  end)

  it("advises an offset for ids, and says when it transposes them", function()
    local tensors = by_token { head_dim = 32 }
    tensors.ids = (tensors.ids - 3):transpose(1, 2):contiguous()
    local said = explain(tensors, {}, "--positions d.safetensors:ids --offset 1")
    assert.same(
      { "--offset 3", { "The positions are read as [seq, batch]." } },
      { said.flags, said.notes }
    )
    assert.is_true(explain(tensors, {}, "--positions d.safetensors:ids --offset 3").ok)
  end)

  it("advises no fixed bound, and no Lua", function()
    local tensors = dump { head_dim = 32 }
    assert.equal("--arithmetic auto", explain(tensors, {}, "--arithmetic exact").flags)
    tensors.y = tensors.x
    support.with_folder({}, function(folder)
      rl.save(folder .. "/d.safetensors", tensors)
      local result = support.ropelab(
        { "explain", "d.safetensors:x", "d.safetensors:y" },
        { cwd = folder }
      )
      assert.matches("are not all 0%.\n$", result.stdout)
    end)
  end)

  it("names a head that was skipped", function()
    local tensors = dump { head_dim = 32 }
    tensors.y:select(3, 2):copy(tensors.x:select(3, 2))
    assert.matches(
      "^Only head 2 of 2 is wrong. The kernel skipped",
      explain(tensors, {}, "").finding
    )
  end)

  it("does not blame the positions where the inputs are what cannot test a scaling", function()
    local tensors = dump { head_dim = 32 }
    tensors.x, tensors.y = tensors.x:fill(0), tensors.y:fill(0)
    local warnings = table.concat(explain(tensors, LLAMA, "--model . --offset 3000").warnings)
    assert.matches("these inputs do not test the scaling", warnings)
  end)

  it("reads tensors that were widened to be saved, and only those", function()
    local tensors, wide = dump { head_dim = 32 }, { dtype = "f32" }
    local said = explain({ x = tensors.x:to(wide), y = tensors.y:to(wide) }, {}, "")
    assert.same({ true, "dtype" }, { said.ok, said.arithmetic })
    assert.matches("only values of bf16", said.notes[1])
    local x = rl.randn({ 1, 40, 2, 32 }, { device = "cpu" })
    local y = rl.rope({ head_dim = 32 }):forward(x):to { dtype = "bf16" }
    assert.is_false(explain({ x = x, y = y:to(wide) }, {}, "").ok)
  end)

  it("reorders GLM's tables as its code does, and finds a kernel that does not", function()
    local plan = { head_dim = 32, rotary_dim = 16, pairing = "interleaved" }
    local glm = { model_type = "glm4", head_dim = 32 }
    assert.is_true(explain(dump(plan), glm, "TABLES --model .").ok)
    assert.is_false(explain(dump(plan, { tabled = "half" }), glm, "TABLES --model .").ok)
  end)

  it("reads DeepSeek's rotated channels alone, and can accept their order", function()
    local tensors = dump({ head_dim = 32, pairing = "interleaved" }, { stored = "half" })
    local config = { model_type = "deepseek_v3", qk_rope_head_dim = 32, qk_nope_head_dim = 64 }
    local said = explain(tensors, config, "--model .")
    assert.same({ "channel_order" }, said.causes)
    assert.is_true(explain(tensors, config, "--model . " .. said.flags).ok)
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
