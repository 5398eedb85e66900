local at_distance = require("support.wrong_kernels").at_distance
local refuses = require "support.refuses"
local rl = require "ropelab"
local settings = require "ropelab.base.settings"

local function copy(x, y)
  y:copy(x)
end

-- Sweeps a copying job, with some of its fields replaced.
local function sweep(fields, options)
  options = options or { defaults = { n = 64 } }
  options.budget_us = 500
  options.case = function(p)
    local job = {
      args = { rl.rand({ p.n }, { seed = 1 }), rl.rand({ p.n }, { seed = 1 }) },
      outputs = { 2 },
      impls = { copy = copy },
      check = function(before, after)
        return rl.compare(after[2], before[1])
      end,
      bytes = 8 * p.n,
    }
    for name, value in pairs(fields) do
      job[name] = value or nil
    end
    return job
  end
  return rl.sweep(options)
end

describe("a sweep", function()
  after_each(function()
    settings.failed = false
  end)

  it("gives a row for each point and implementation", function()
    local options = { name = "copies", vary = { n = { 64, 128 } } }
    local results = sweep({ impls = { { "z", copy }, { "a", copy } } }, options)
    assert.equal(4, #results.rows)
    assert.equal("z", results.baseline)
    local row = results.rows[4]
    assert.same({ "copies", { n = 128 }, "a" }, { row.sweep, row.params, row.impl })
    assert.same({ "ok", "steady", 0 }, { row.status, row.mode, row.max_abs })
    assert.is_true(row.low_us <= row.median_us and row.median_us <= row.high_us)
    assert.near(1024 / row.median_us / 1e3, row.gbps, 1e-9)
    assert.is_true(row.copy_ratio > 0)
    assert.is_false(settings.failed)
  end)

  it("gives a wrong implementation no time, and calls it once", function()
    local calls = 0
    local function idle() -- the output held the right answer until it was poisoned
      calls = calls + 1
    end
    local rows = sweep({ impls = { copy = copy, idle = idle } }).rows
    assert.same({ "ok", "wrong" }, { rows[1].status, rows[2].status })
    assert.is_string(rows[2].reason)
    assert.is_nil(rows[2].median_us or rows[2].gbps or rows[2].copy_ratio)
    assert.equal(1, calls)
    assert.is_true(settings.failed)
  end)

  it("rejects a changed input, unless it is among the inouts", function()
    local function destructive(x, y)
      y:copy(x)
      x:fill(0)
    end
    assert.matches("changed argument 1", sweep({ impls = { f = destructive } }).rows[1].reason)
    assert.equal("ok", sweep({ impls = { f = destructive }, inouts = { 1 } }).rows[1].status)
  end)

  it("checks again after timing, when the case can refill", function()
    local function memorised(_, y)
      y:copy(rl.rand({ 64 }, { seed = 1 }))
    end
    local function refill(args, seed)
      args[1]:copy(rl.rand({ 64 }, { seed = seed }))
    end
    local rows = sweep({ impls = { copy = copy, memorised = memorised }, refill = refill }).rows
    assert.same({ "ok", "wrong" }, { rows[1].status, rows[2].status })
    assert.is_nil(rows[2].median_us)
  end)

  it("checks again after timing, even when it cannot", function()
    local calls = 0
    local function tiring(x, y)
      calls = calls + 1
      return calls <= 3 and y:copy(x)
    end
    local row =
      sweep({ impls = { tiring = tiring } }, { defaults = { n = 64 }, mode = "wall" }).rows[1]
    assert.same({ "wrong" }, { row.status, row.median_us })
    assert.matches("not after timing", row.reason)
  end)

  it("never times one that starts to write out of bounds on its second call", function()
    local calls = 0
    local function overrunning(x, y)
      calls = calls + 1
      y:copy(x)
      return calls > 1 and at_distance(y, y:numel()):fill(0)
    end
    assert.equal("stray_write", sweep({ impls = { f = overrunning } }).rows[1].cause)
    assert.equal(2, calls)
  end)

  it("does not check on what timing in place has left of disposable arguments", function()
    local function square(x)
      x:copy(x * x * x * x)
    end
    local function check(before, after)
      return before[1]:get(1) == 2 and after[1]:get(1) == 16
    end
    local fields = { args = { rl.full({ 1 }, 2) }, inouts = { 1 }, outputs = false, check = check }
    fields.impls, fields.disposable = { square = square }, true
    assert.equal("ok", sweep(fields).rows[1].status)
  end)

  it("blames a changed constant on the one that changed it", function()
    local zero, calls = rl.zeros { 64 }, 0
    local function add(x, y)
      y:copy(x + zero)
    end
    local function spoiling(x, y)
      calls = calls + 1
      y:copy(x)
      return calls > 2 and zero:fill(1)
    end
    local impls = { add = add, spoiling = spoiling }
    local rows = sweep({ impls = impls, constants = { zero = zero } }).rows
    assert.same({ "ok", "wrong" }, { rows[1].status, rows[2].status })
    assert.matches("changed zero", rows[2].reason)
  end)

  it("records an error while checking or timing, and goes on", function()
    local calls = 0
    local function late(x, y)
      calls = calls + 1
      assert(calls < 3, "late")
      y:copy(x)
    end
    local function early()
      error "early"
    end
    local rows = sweep({ impls = { early = early, late = late, right = copy } }).rows
    assert.same({ "error", "error", "ok" }, { rows[1].status, rows[2].status, rows[3].status })
    assert.matches("early", rows[1].reason)
    assert.matches("late", rows[2].reason)
  end)

  it("records a case that raises, and goes on", function()
    local results = sweep({}, { vary = { n = { 1.5, 64 } } })
    assert.same({ "error", "ok" }, { results.rows[1].status, results.rows[2].status })
    assert.matches("ERROR at n=1.5", tostring(results))
    assert.is_true(settings.failed)
  end)

  it("marks times that no check stands behind", function()
    assert.matches("unchecked\n", tostring(sweep { check = false }))
  end)

  it("does not take a check that returns nothing for a pass", function()
    local row = sweep({ check = function() end }).rows[1]
    assert.equal("error", row.status)
    assert.matches("the result of check must be a verdict", row.reason)
  end)

  it("leaves a case's tensors alone, unless they are disposable", function()
    local args = { rl.rand { 64 }, rl.zeros { 64 } }
    sweep { args = args }
    assert.equal(0, args[2]:abs():max())
    sweep { args = args, disposable = true }
    assert.has_error(function()
      args[2]:max()
    end)
  end)

  it("times without the copy where that does not fit", function()
    local row = sweep({ bytes = 2 ^ 52 }).rows[1]
    assert.equal("ok", row.status, row.reason)
    assert.is_nil(row.copy_ratio)
    assert.matches("no_copy", table.concat(row.warnings))
  end)

  it("refuses a verdict that a results file could not hold", function()
    for name, value in pairs { max_abs = "small", cause = 7 } do
      local function check()
        return { ok = false, [name] = value }
      end
      local row = sweep({ check = check }).rows[1]
      assert.equal("error", row.status)
      assert.matches(name .. " in the result of check must be a", row.reason)
    end
  end)

  it("uses the mode that it is given", function()
    assert.equal("cold", sweep({}, { defaults = { n = 8 }, mode = "cold" }).rows[1].mode)
  end)

  it("raises on a malformed job", function()
    for message, fields in pairs {
      ['unknown option "output"; did you mean "outputs"'] = { output = { 2 } },
      ["an integer from 1 to 2, got 3"] = { outputs = { 3 } },
      ["in both outputs and inouts"] = { inouts = { 2 } },
      ["each key of skip must be"] = { skip = { cpy = "slow" } },
      ["skip.copy, the reason, must be a string"] = { skip = { copy = true } },
      ["constants must be a table with names"] = { constants = { rl.zeros { 1 } } },
      ["impls is empty"] = { impls = {} },
      ["impls.f must be a function"] = { impls = { f = 1 } },
    } do
      refuses(message, function()
        sweep(fields)
      end)
    end
  end)
end)
