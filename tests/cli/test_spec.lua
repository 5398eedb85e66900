local support = require "support"

local function run_specs(files, args, env)
  local options = { files = files, env = support.without_gpu(env) }
  local result = support.ropelab({ "test", ".", unpack(args or {}) }, options)
  result.summary = result.stdout:match "([^\n]*)\n$"
  return result
end

local function run_spec(source, ...)
  return run_specs({ ["a_spec.lua"] = source }, ...)
end

describe("ropelab test", function()
  local PASSING = "it('passes', function() assert.equal(1, 1) end)\n"
  local TAGGED = PASSING
    .. [[
    local function touch() print "touched the GPU" end
    it("alone #cuda", touch)
    describe("#cuda group", function()
      setup(touch) lazy_setup(touch) before_each(touch) after_each(touch) teardown(touch)
      describe("inner", function() setup(touch) it("nested", touch) end)
    end)
    describe("afterwards", function()
      local ready
      setup(function() ready = true end)
      it("is about #cudagraphs", function() assert.is_true(ready) end)
    end)]]

  it("counts passes, failures, errors and skips", function()
    local result = run_spec(PASSING .. [[
      it("fails", function() assert.equal(1, 2) end)
      it("raises", function() error "x" end)
      pending "later"]])
    assert.same({ 1, "1 passed, 2 failed, 1 skipped" }, { result.status, result.summary })
  end)

  it("fails on a file that does not compile", function()
    local result = run_specs { ["a_spec.lua"] = PASSING, ["b_spec.lua"] = "x = = 1" }
    assert.same({ 1, "1 passed, 1 failed, 0 skipped" }, { result.status, result.summary })
  end)

  it("fails when a filter matches nothing", function()
    local result = run_spec(PASSING, { "--filter", "absent" })
    assert.equal(1, result.status)
    assert.matches("no test was run", result.stderr)
  end)

  it("fails when every test is skipped, and says why", function()
    local result = run_spec 'it("needs one #cuda", function() end)'
    assert.same({ 1, "0 passed, 0 failed, 1 skipped" }, { result.status, result.summary })
    assert.matches("no test was run.*every one was skipped.*need a GPU", result.stderr)
    result = run_spec 'pending "later"'
    assert.equal(1, result.status)
    assert.matches("every one was skipped\n", result.stderr)
  end)

  it("skips tagged specs and their fixtures without a GPU", function()
    local result = run_spec(TAGGED)
    assert.same({ 0, "2 passed, 0 failed, 2 skipped" }, { result.status, result.summary })
    assert.not_matches("touched the GPU", result.stdout)
  end)

  it("fails them under ROPELAB_REQUIRE_CUDA=1", function()
    local result = run_spec(TAGGED, {}, { ROPELAB_REQUIRE_CUDA = "1" })
    assert.same({ 1, "2 passed, 2 failed, 0 skipped" }, { result.status, result.summary })
    assert.not_matches("touched the GPU", result.stdout)
  end)

  it("gives every spec file the same library, and an FFI that is not memoised", function()
    local source = [[
      local ffi, settings = require "ffi", require "ropelab.base.settings"
      it("shares", function()
        local rl = require "ropelab"
        settings.first = settings.first or rl
        assert.equal(settings.first, rl)
        local x = rl.zeros { 3 }
        settings.first_class = settings.first_class or getmetatable(x)
        assert.equal(settings.first_class, getmetatable(x))
        assert.equal(3, x:numel())
        assert.equal(2, ffi.sizeof(ffi.typeof("char[$]", 2)))
        assert.equal(5, ffi.sizeof(ffi.typeof("char[$]", 5)))
      end)]]
    local result = run_specs { ["a_spec.lua"] = source, ["b_spec.lua"] = source }
    assert.same({ 0, "2 passed, 0 failed, 0 skipped" }, { result.status, result.summary })
  end)

  it("is not failed by a sweep that a spec made fail", function()
    assert.equal(0, run_spec(PASSING .. "require('ropelab.base.settings').failed = true").status)
  end)

  it("keeps its summary out of machine-readable output", function()
    local result = run_spec(PASSING, { "-o", "TAP" })
    assert.equal("1..1", result.summary)
    assert.equal("1 passed, 0 failed, 0 skipped\n", result.stderr)
  end)

  it("finds ropelab's own specs from any folder", function()
    local result = support.ropelab({ "test", "--list", "--pattern=^test_spec" }, { cwd = "/" })
    assert.matches("ropelab's own specs", result.stderr)
    assert.equal(0, result.status)
    assert.matches("finds ropelab's own specs", result.stdout)
  end)

  it("shows busted's help, and exits with 2 on an option that busted lacks", function()
    local help = support.ropelab { "test", "--help" }
    assert.equal(0, help.status)
    assert.matches("--filter", help.stdout, 1, true)
    assert.equal(2, support.ropelab({ "test", "--absent" }).status)
  end)

  it("reports a failed or misused assertion at the spec's line", function()
    local result = run_spec [[
      local rl = require "ropelab"
      it("differs", function() assert.close(rl.tensor { 1 }, rl.tensor { 2 }) end)
      it("typo", function() assert.close(rl.tensor { 1 }, rl.tensor { 1 }, { atoll = 1 }) end)]]
    assert.matches("a_spec.lua:2: expected a match", result.stdout)
    assert.matches('a_spec.lua:3: [%w.]+: unknown option "atoll"', result.stdout)
  end)
end)
