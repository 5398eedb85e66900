local refuses = require "support.refuses"
local ranking = require "ropelab.tune.ranking"
local rl = require "ropelab"
local settings = require "ropelab.base.settings"
local support = require "support"

describe("ranking", function()
  local function row(n, k, median_us, impl)
    local point = { n = n, candidate = not impl and { k = k } or nil }
    return {
      params = point,
      impl = impl,
      status = median_us and "ok" or "wrong",
      median_us = median_us,
      warnings = {},
    }
  end
  -- k = 3 wins nowhere, but is close everywhere; k = 4 is fastest where it is right.
  local search = { row(1, 1, 10), row(1, 2, 40), row(1, 3, 11), row(1, 4, 9) }
  table.move({ row(2, 1, 80), row(2, 2, 20), row(2, 3, 22), row(2, 4, nil) }, 1, 4, 5, search)

  it("races each point's fastest, and the best for all", function()
    local finalists = ranking.finalists(search, 1)
    assert.same({ { k = 4 }, { k = 3 } }, finalists["{n=1}"])
    assert.same({ { k = 2 }, { k = 3 } }, finalists["{n=2}"])
  end)

  it("says when the race did not separate the best from the runner-up", function()
    local function printed(second_us, verdict)
      local race = { row(1, 4, 10, "k=4"), row(1, 1, second_us, "k=1") }
      race[1].ratio_to, race[2].ratio_to, race[2].verdict = "k=4", "k=4", verdict
      return tostring(require("ropelab.tune.tuned").new { { rows = search }, { rows = race } })
    end
    assert.matches("did not separate it from k=1", printed(11, "unresolved"))
    assert.matches("did not separate it from k=4", printed(9.9, "same"))
    assert.not_matches("separate", printed(11, "slower"))
    assert.not_matches("separate", printed(9, "faster"))
  end)

  it("believes the race over the search, and prices one setting for all", function()
    local race =
      { row(1, 4, 12, "k=4"), row(1, 3, 11, "k=3"), row(2, 2, 20, "k=2"), row(2, 3, 25, "k=3") }
    local best, overall, rejected = ranking.outcome(search, race)
    assert.same(
      { { k = 3 }, 11, { k = 2 } },
      { best[1].candidate, best[1].median_us, best[2].candidate }
    )
    assert.same({ { k = 3 }, 1.25 }, { overall.candidate, overall.worst_slowdown })
    assert.near(math.sqrt(1.25), overall.slowdown, 1e-12)
    assert.same({ { params = { n = 2 }, candidate = { k = 4 }, status = "wrong" } }, rejected)
  end)
end)

describe("rl.tune", function()
  after_each(function()
    settings.failed = false
  end)

  local function case(point, candidate)
    assert(candidate.kind ~= "broken", "does not compile")
    local x = rl.randn({ point.n }, { device = "cpu" })
    return {
      args = { x, x:clone() },
      outputs = { 2 },
      impls = {
        copy = function(from, to)
          to:copy(candidate.kind == "wrong" and -from or from)
        end,
      },
      check = function(before, after)
        return rl.compare(after[2], before[1])
      end,
    }
  end

  local function tune(kinds)
    return rl.tune {
      space = { kind = kinds },
      allow = function(candidate)
        return candidate.kind ~= "banned"
      end,
      grid = { n = { 4, 8 } },
      case = case,
      budget_us = 500,
    }
  end

  it("lets only a right candidate win, and says why the others lost", function()
    local tuned = tune { "wrong", "broken", "banned", "right" }
    assert.same(
      { { n = 8 }, { kind = "right" } },
      { tuned.best[2].params, tuned.best[2].candidate }
    )
    assert.same(
      { { kind = "right" }, 6, 4 },
      { tuned.overall.candidate, #tuned.rows, #tuned.rejected }
    )
    assert.matches("FAILED", tuned.rejected[1].reason)
    assert.matches("does not compile", tuned.rejected[2].reason)
    assert.matches("best at n=4: kind=right.*one for all.*wrong at n=4", tostring(tuned))
    assert.is_false(settings.failed)
  end)

  it("fails the run when a point has no winner", function()
    local tuned = tune { "wrong" }
    assert.same({ {}, true }, { tuned.best, settings.failed })
    assert.is_nil(tuned.overall)
  end)

  it("saves a result that reads back alike", function()
    support.with_folder({}, function(folder)
      local tuned = tune { "wrong", "right", "also right" }
      tuned:save(folder .. "/tuned.jsonl")
      local loaded = rl.load_results(folder .. "/tuned.jsonl")
      assert.same(
        { tuned.best, tuned.overall, tuned.rejected },
        { loaded.best, loaded.overall, loaded.rejected }
      )
      assert.equal(0, support.ropelab({ "report", folder .. "/tuned.jsonl" }).status)
    end)
  end)

  it("says that a case has no check, and names only what tells its points apart", function()
    local tuned = rl.tune {
      space = { k = { 1 } },
      defaults = { shared = false },
      grid = { n = { 4, 8 } },
      case = function()
        return { args = {}, impls = { idle = function() end } }
      end,
      device = "cpu",
      budget_us = 500,
    }
    assert.matches("best at n=4: k=1.*unchecked: ", tostring(tuned))
    assert.matches("unchecked", table.concat(tuned.sweeps[2].rows[1].warnings))
    assert.is_nil(tuned.new or tuned.find or tuned.FINAL_SUFFIX)
  end)

  it("leaves a saved search alone in a dry run, and lists both its sweeps", function()
    local script = 'rl.tune({ space = { k = { 1, 2 } }, case = print }):save "saved"'
    support.with_folder({ saved = "a night's work" }, function(folder)
      local result = support.ropelab({ "--dry-run", "-e", script }, { cwd = folder })
      assert.equal(0, result.status, result.stderr)
      assert.matches("^tune: 2 points\n.*tune: finalists: 1 point\n", result.stdout)
      assert.equal("a night's work", support.read(folder .. "/saved"))
    end)
  end)

  it("hands rope_case the candidate as the fused kernel's config", function()
    local key = rl.default_device() == "cpu" and "threads" or "heads_per_thread"
    local tuned = rl.tune {
      space = { [key] = { 1, 2, 5000 } },
      defaults = { seq = 8, heads = 4 },
      case = rl.rope_case { impls = { "fused" } },
      budget_us = 500,
    }
    assert.same({ 1, 1 }, { #tuned.best, #tuned.rejected })
    assert.matches("config." .. key, tuned.rejected[1].reason)
  end)

  it("refuses a search that cannot work", function()
    refuses("allow refuses every candidate", function()
      tune { "banned" }
    end)
    refuses("space.kind is empty", function()
      tune {}
    end)
    refuses("one implementation", function()
      rl.tune { space = { threads = { 1 } }, case = rl.rope_case() }
    end)
  end)

  it("survives a crash and a time-out, and its --out file reads as a search", function()
    local script = [[
      local ffi = require "ffi"
      ffi.cdef "void abort(void);"
      rl.tune({ space = { kind = { "crash", "slow", "right" } }, budget_us = 500, device = "cpu",
        case = function(_, candidate)
          return { check = function() return true end, impls = { run = function()
            if candidate.kind == "crash" then ffi.C.abort() end
            if candidate.kind == "slow" then rl.spin(8e6, { device = "cpu" }) end
          end } }
        end }):print()]]
    support.with_folder({}, function(folder)
      local path = folder .. "/out.jsonl"
      local result = support.ropelab(
        { "--timeout", "2", "--out", path, "-e", script },
        { env = support.without_gpu() }
      )
      assert.equal(0, result.status, result.stderr)
      assert.matches(
        "^tune: 3 trials, 2 rejected\nbest: kind=right.*\ncrashed.*\ntimeout",
        result.stdout
      )
      assert.same({ kind = "right" }, rl.load_results(path).overall.candidate)
    end)
  end)

  it("ends with the right kernel among wrong, broken and faulting ones #cuda #fault", function()
    local script = [=[
      local source = [[
        __global__ void twice(const float *x, float *y, int n) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
        #if KIND == 1
          if (i < n / 64) y[i] = 2 * x[i];
        #elif KIND == 2
          this does not compile;
        #elif KIND == 3
          y[i + (1LL << 44)] = x[i];
        #else
          if (i < n) y[i] = 2 * x[i];
        #endif
        }]]
      rl.tune({ space = { KIND = { 1, 2, 3, 4 } }, budget_us = 5000, case = function(_, candidate)
        local kernel, n = rl.kernel { source = source, name = "twice", defines = candidate }, 2 ^ 22
        return {
          args = { rl.randn { n }, rl.empty { n } },
          outputs = { 2 },
          impls = { twice = function(x, y)
            kernel:launch({ grid = n / 256, block = 256 }, x, y, n)
          end },
          check = function(before, after) return rl.compare(after[2], 2 * before[1]) end,
        }
      end }):print()]=]
    local result = support.ropelab { "--device", "cuda", "-e", script }
    assert.equal(0, result.status, result.stderr)
    assert.matches(
      "best: KIND=4.*\nwrong: KIND=1.*\nerror: KIND=2.*\ncrashed: KIND=3",
      result.stdout
    )
  end)
end)
