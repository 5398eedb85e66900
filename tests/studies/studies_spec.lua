local paths = require "ropelab.base.paths"
local rl = require "ropelab"
local settings = require "ropelab.base.settings"
local support = require "support"

-- Runs a study on the default device as `--set` would, with a short budget for each timing.
-- Gives what it printed, and its error if it had one.
local function run(study, overrides)
  local printed = {}
  local function write(...)
    printed[#printed + 1] = table.concat { ... }
  end
  local library = setmetatable({}, { __index = rl })
  function library.sweep(options)
    options.budget_us = 200
    local results = rl.sweep(options)
    function results.print()
      write(tostring(results))
    end
    return results
  end
  local globals = {
    print = write,
    io = {
      write = write,
      stderr = {
        write = function(_, ...)
          write(...)
        end,
      },
    },
    require = function()
      return library
    end,
  }
  for name, values in pairs(overrides) do
    table.insert(settings.overrides, { name = name, values = values })
  end
  local chunk = assert(loadfile(("%s/sweeps/%s.lua"):format(paths.scripts, study)))
  local _, failure = pcall(setfenv(chunk, setmetatable(globals, { __index = _G })))
  return table.concat(printed), failure
end

describe("the study", function()
  after_each(function()
    settings.failed, settings.overrides = false, {}
  end)

  it("parity_matrix passes its 576 cases at small sizes", function()
    local text, failure = run("parity_matrix", { seq = { 12, 17 }, heads = { 2 } })
    assert.is_nil(failure)
    assert.matches("576 of 576 cases pass", text)
  end)

  it("parity_matrix fails when backward is really forward", function()
    local function forward(x, y, problem)
      problem.rope:forward(x, { out = y })
    end
    rl.register_rope("mistaken", {
      supports = function()
        return true
      end,
      forward = forward,
      backward = forward,
    })
    local overrides = { seq = { 12 }, heads = { 1 }, head_dim = { 8 }, dtype = { "f32" } }
    overrides.impl = { "mistaken" }
    local text, failure = run("parity_matrix", overrides)
    assert.matches("0 of 48 cases pass", text)
    assert.equal("48 cases failed", failure)
  end)

  it("reference_study prints six tables, with freqs beside base", function()
    local overrides = { seq = { 80 }, batch = { 1 }, heads = { 2 }, head_dim = { 16 } }
    overrides.dtype, overrides.direction, overrides.margin = { "bf16" }, { "both" }, { 77 }
    local text, failure = run("reference_study", overrides)
    assert.is_nil(failure)
    assert.is_false(settings.failed)
    assert.equal(6, support.count(text, "reference study by "))
    assert.matches("both +bf16 +< 256 MB +base +[%d.]+%% +freqs +[%d.]+%%", text)
  end)

  for _, study in ipairs { "quick", "short_sequences" } do
    it(study .. " checks and times the three kernels", function()
      local text, failure = run(study, { seq = { 8 }, heads = { 2 }, dtype = { "f32" } })
      assert.is_nil(failure)
      assert.is_false(settings.failed)
      assert.matches("| unfused.*| naive.*| fused", text)
    end)
  end
end)
