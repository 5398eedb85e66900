local engine = require "ropelab.timing.engine"
local modes = require("ropelab.timing.plan").modes
local rl = require "ropelab"

describe("the timing engine", function()
  local log, closed

  -- A mode whose samples are whatever the function returns.
  before_each(function()
    log, closed = {}, 0
    modes.scripted = {
      copies = function()
        return 2
      end,
      sampler = function(run)
        return {
          sample = function()
            return run "sample"
          end,
          close = function()
            closed = closed + 1
          end,
        }
      end,
    }
  end)
  after_each(function()
    modes.scripted = nil
  end)

  local function candidate(name, time_of)
    local count = 0
    local function run(phase)
      if phase == "sample" then
        count, log[#log + 1] = count + 1, name
        return time_of(count)
      end
    end
    return { run = run, workload = { args = {} } }
  end

  local function measure(candidates, budget_us)
    local plan = { mode = "scripted", device = -1, precision = 0.01, budget_us = budget_us or 1e7 }
    return engine.measure(candidates, plan)
  end

  local function constant()
    return 5
  end

  it("samples every candidate once a round, and rotates the leader", function()
    measure { candidate("a", constant), candidate("b", constant) }
    assert.equal(("abba"):rep(5), table.concat(log))
    assert.equal(2, closed)
  end)

  it("goes on until every median is precise", function()
    local function settling(count)
      return count <= 12 and 100 + 10 * count or 100
    end
    local trials = measure { candidate("a", constant), candidate("b", settling) }
    assert.is_true(#trials[2].samples > 24)
    assert.equal(#trials[2].samples, #trials[1].samples)
    assert.equal(100, trials[2].timing.high_us)
  end)

  it("stops at the budget, and says that the result is noisy", function()
    local function wild(count)
      return count % 2 == 0 and 10 or 1000
    end
    local timing = measure({ candidate("a", wild) }, 1)[1].timing
    assert.is_true(#timing.samples >= 3)
    assert.matches("^noisy: ", timing.warnings[1])
  end)

  it("drops a candidate that raises, and keeps the others", function()
    local function breaking(count)
      return count < 3 and 1 or error("broke", 0)
    end
    local trials = measure { candidate("a", breaking), candidate("b", constant) }
    assert.equal("broke", trials[1].failure)
    assert.is_nil(trials[1].timing)
    assert.equal(5, trials[2].timing.median_us)
    assert.equal(2, closed)
  end)

  it("shares copies among the candidates of a workload", function()
    local seen, workload = {}, { args = { rl.zeros({ 4 }, { device = "cpu" }) } }
    -- With one copy, the length of the warm-up cannot decide which copies are seen.
    modes.scripted.copies = nil
    local function noting(name)
      local function run(x)
        seen[name] = seen[name] or x
        return 1
      end
      return { run = run, workload = workload }
    end
    measure { noting "a", noting "b" }
    assert.is_true(rl.is_tensor(seen.a) and rawequal(seen.a, seen.b))
    assert.is_false(rawequal(seen.a, workload.args[1]))
  end)
end)
