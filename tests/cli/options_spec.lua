local json = require "dkjson"
local support = require "support"

local SHOW = [[
  local settings = require "ropelab.base.settings"
  print(require("dkjson").encode { set = settings.overrides, format = settings.format, ... })
]]

local function without_gpu(args, env)
  return support.ropelab(args, { env = support.without_gpu(env) })
end

describe("the command line", function()
  local function seen_by_script(...)
    return json.decode(support.ropelab({ ... }, { stdin = SHOW }).stdout)
  end

  it("takes --set before and after the script, converting values", function()
    local seen = seen_by_script("--set", "seq=1,2.5,-3", "-", "x", "--set=on=true,false,bf16,nan")
    assert.same({
      { name = "seq", values = { 1, 2.5, -3 } },
      { name = "on", values = { true, false, "bf16", "nan" } },
    }, seen.set)
    assert.equal("x", seen["1"])
  end)

  it("takes lists of numbers in --set", function()
    assert.same(
      { { name = "sections", values = { { 22, 21, 21 }, 3, { -0.5 }, "[a", "b]" } } },
      seen_by_script("--set", "sections=[22, 21,21],3,[-0.5],[a,b]", "-").set
    )
  end)

  it("leaves everything after -- to the script", function()
    assert.same(
      { set = {}, ["1"] = "--set", ["2"] = "--" },
      seen_by_script("-", "--", "--set", "--")
    )
  end)

  it("takes every format of the report module", function()
    for name in pairs(require("ropelab.report").formats) do
      assert.equal(name, seen_by_script("-", "--format", name).format)
    end
  end)

  it("prints its version and help", function()
    local version = support.ropelab { "--version" }
    assert.same(
      { 0, "ropelab " .. require("ropelab").version .. "\n" },
      { version.status, version.stdout }
    )
    local help = support.ropelab { "--help" }
    assert.equal(0, help.status)
    for _, word in ipairs { "ropelab test", "ropelab info", "--device", "--set", "--format" } do
      assert.matches(word, help.stdout, 1, true)
    end
  end)

  it("shows a command's own options in its help, and leaves -h to a script", function()
    local options = { bench = "--layer-type", report = "--where", compare = "--threshold" }
    for name, option in pairs(options) do
      for _, word in ipairs { "-h", "--help" } do
        local help = support.ropelab { name, word }
        assert.equal(0, help.status, help.stderr)
        assert.matches(option, help.stdout, 1, true)
      end
    end
    assert.equal("-h", seen_by_script("-", "-h")["1"])
  end)

  for message, args in pairs {
    ["unknown option '--devise'"] = { "--devise", "cpu" },
    ['--device must be cpu, cuda or cuda:N, got "tpu"'] = { "--device", "tpu", "-e", "" },
    ["--device needs a value"] = { "-", "--device" },
    ["-e needs a value"] = { "-e" },
    ["--set must be NAME=V1,V2"] = { "--set", "seq", "-" },
    ["--set seq has an empty value"] = { "--set", "seq=1,,2", "-" },
    ['did you mean "table"?'] = { "--format", "tabel", "-" },
    ['did you mean "info"?'] = { "infp" },
    ["cannot open absent.lua"] = { "absent.lua" },
    ["is a folder"] = { "/" },
    ["info takes no arguments"] = { "info", "x" },
    ["--format does not apply to info"] = { "info", "--format", "json" },
    ["--format does not apply to explain"] = { "explain", "x.npy", "y.npy", "--format=csv" },
    ["-e cannot be combined with info"] = { "-e", "x = 1", "info" },
  } do
    it("exits with 2 and says: " .. message, function()
      local result = support.ropelab(args)
      assert.same({ 2, "" }, { result.status, result.stdout })
      assert.matches(message, result.stderr, 1, true)
    end)
  end
end)

describe("--help", function()
  it("fits 80 columns, and names every command", function()
    local help = support.ropelab({ "--help" }).stdout
    for line in help:gmatch "[^\n]+" do
      assert.is_true(#line <= 80, line)
    end
    for _, command in ipairs(require "ropelab.cli.commands") do
      assert.matches("ropelab " .. command.name, help, 1, true)
    end
  end)

  it("would fit with a long command too", function()
    local long = ("word "):rep(30)
    local text = require "ropelab.report.columns"({ { long, long }, { "short", long } }, "   ")
    assert.equal(90, support.count(text, "word"))
    for line in text:gmatch "[^\n]+" do
      assert.is_true(#line <= 80, line)
    end
  end)
end)

describe("the choice of device", function()
  local PRINT_DEVICE = "print(rl.default_device())"

  it("fails on an absent GPU instead of using the CPU", function()
    local result = without_gpu { "--device", "cuda", "-e", PRINT_DEVICE }
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.matches("^ropelab: %-%-device: ", result.stderr)
  end)

  it("comes from ROPELAB_DEVICE, unless --device is given", function()
    local env = { ROPELAB_DEVICE = "cuda" }
    assert.matches("^ropelab: ROPELAB_DEVICE: ", without_gpu({ "-e", PRINT_DEVICE }, env).stderr)
    assert.equal("cpu\n", without_gpu({ "-e", PRINT_DEVICE, "--device=cpu" }, env).stdout)
  end)

  it("can be the CPU beside a GPU #cuda", function()
    assert.equal("cpu\n", support.ropelab({ "--device", "cpu", "-e", PRINT_DEVICE }).stdout)
    assert.matches("^cuda", support.ropelab({ "--device", "cuda", "-e", PRINT_DEVICE }).stdout)
  end)

  it("must include a GPU under ROPELAB_REQUIRE_CUDA=1", function()
    local result = without_gpu({ "-e", "print(1)" }, { ROPELAB_REQUIRE_CUDA = "1" })
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.matches("there is no GPU", result.stderr)
    assert.equal(1, without_gpu({ "info" }, { ROPELAB_REQUIRE_CUDA = "1" }).status)
    assert.equal(0, without_gpu({ "-e", "" }, { ROPELAB_REQUIRE_CUDA = "0" }).status)
    assert.equal(2, without_gpu({ "-e", "" }, { ROPELAB_REQUIRE_CUDA = "yes" }).status)
  end)
end)

describe("info", function()
  it("lists versions, devices and implementations", function()
    local result = without_gpu { "info" }
    assert.equal(0, result.status)
    for _, row in ipairs { "LuaJIT", "\ncpu +.* threads", "\nno GPU +%S", "\nRoPE +.*fused" } do
      assert.matches(row, result.stdout)
    end
  end)

  it("describes the GPU #cuda", function()
    assert.matches("\ncuda:0 +.*sm_%d+", support.ropelab({ "info" }).stdout)
  end)
end)
