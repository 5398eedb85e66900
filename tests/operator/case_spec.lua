local helpers = require "operator.helpers"
local rl = require "ropelab"
local settings = require "ropelab.base.settings"

describe("an operator's case", function()
  local operator

  before_each(function()
    operator = helpers.rmsnorm {
      flops = function(p)
        return 4 * p.rows * p.width
      end,
    }
    operator:register("right", { run = helpers.right })
  end)

  after_each(function()
    settings.failed = false
  end)

  it("times, rejects and skips implementations", function()
    operator:register("short", {
      run = function(t, p)
        helpers.right(t, { width = p.width - 1, eps = p.eps })
      end,
    })
    operator:register("scribbles", {
      supports = function(p)
        return p.width > 100, "too narrow"
      end,
      run = function(t, p)
        helpers.right(t, p)
        t.w:fill(0)
      end,
    })
    local options = { vary = { width = { 64, 128 } }, case = operator:case(), budget_us = 200 }
    local rows, statuses = rl.sweep(options).rows, {}
    for i, row in ipairs(rows) do
      statuses[i] = row.status
    end
    assert.same({ "ok", "wrong", "skipped", "ok", "wrong", "wrong" }, statuses)
    assert.matches("it changed w, which is an input", rows[6].reason)
    assert.near(2 * (2 * 4 * 64 + 64), rows[1].gbps * rows[1].median_us * 1e3, 1e-6)
    assert.near(4 * 4 * 64, rows[1].tflops * rows[1].median_us * 1e6, 1e-6)
  end)

  it("refuses a misspelt axis before any work", function()
    assert.error_matches(function()
      rl.sweep { vary = { widht = { 8 } }, case = operator:case() }
    end, 'did you mean "width"')
  end)

  it("serves the tuner", function()
    operator:register("tuned", {
      run = function(t, p)
        helpers.normalise(t, p, p.config)
      end,
    })
    local tuned = rl.tune {
      space = { eps = { 1e-6, 1e-5 } },
      case = operator:case { impls = { "tuned" }, contents = "tiny" },
      budget_us = 200,
    }
    assert.same({ eps = 1e-6 }, tuned.best[1].candidate)
    assert.equal("wrong", tuned.rejected[1].status)
  end)
end)
