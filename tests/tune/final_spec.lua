local rl = require "ropelab"
local support = require "support"

-- Candidate k takes 200 k^2 us, and is ranked so, whatever a busy machine read in the search.
-- MISHAP runs at each call from its second building on, which is the race; a file keeps that count
-- across restarts.
local SCRIPT = [[
  local ffi = require "ffi"
  ffi.cdef "void abort(void);"
  local ranking = require "ropelab.tune.ranking"
  local heats = ranking.heats
  function ranking.heats(search, count)
    for _, row in ipairs(search) do
      row.median_us = row.median_us and 200 * row.params.candidate.k ^ 2
    end
    return heats(search, count)
  end
  local held = setmetatable({}, { __mode = "k" })
  rl.tune({ space = { k = { 1, 2, 3, 4 } }, grid = { n = { 1, 2 } }, finalists = 3,
    budget_us = 3000, mode = "wall", case = function(p, c)
      local mark, k, n, calls, answer = p.n .. "-" .. c.k, c.k, p.n, 0, 1
      local racing = io.open(mark)
      io.open(mark, "w"):close()
      local y = rl.empty { 1 }
      collectgarbage()
      local crowded = next(held) ~= nil
      held[y] = racing
      if racing then BUILD end
      return { args = { y }, outputs = { 1 },
        impls = { own = function(out)
          calls = calls + 1
          if racing then MISHAP end
          rl.spin(200 * k * k)
          out:fill(answer)
        end },
        check = function(_, after, impl) return impl == "own" and after[1]:get(1) == 1 end }
    end }):print()]]

local function tune(code, device)
  local tuned, result
  support.with_folder({}, function(folder)
    local script =
      SCRIPT:gsub("%u%u%u%u%u+", { BUILD = code.build or "", MISHAP = code.call or "" })
    local words = { "--device", device or "cpu", "--out", "out", "-e", script }
    table.move(code.flags or {}, 1, 2, #words + 1, words)
    result = support.ropelab(words, { cwd = folder })
    tuned = rl.load_results(folder .. "/out")
  end)
  return tuned, result
end

local function losers(tuned)
  local found = {}
  for i, rejection in ipairs(tuned.rejected) do
    found[i] = ("%s %d at %d"):format(rejection.status, rejection.candidate.k, rejection.params.n)
  end
  return found
end

describe("the final race", function()
  local FIRST = "if k == 1 and n == 2 and calls > 4 then %s end"
  for name, mishap in pairs {
    ["crashes while timed"] = { "crashed", call = FIRST:format "ffi.C.abort()" },
    ["crashes while built"] = { "crashed", build = "if k == 1 and n == 2 then os.exit(3) end" },
    ["raises while timed"] = { "error", call = FIRST:format "error 'late'" },
    ["raises while built"] = { "error", build = "assert(k > 1 or n == 1)" },
    ["turns wrong"] = { "wrong", call = FIRST:format "answer = 2" },
    ["hangs"] = { "timeout", call = FIRST:format "rl.spin(6e7)", flags = { "--timeout", "2" } },
  } do
    it("rejects only the finalist that " .. name, function()
      local tuned, result = tune(mishap)
      assert.equal(0, result.status, result.stderr)
      assert.same({ mishap[1] .. " 1 at 2" }, losers(tuned))
      assert.is_true(tuned.best[2].confirmed and tuned.best[2].candidate.k > 1)
      assert.is_true(tuned.overall.confirmed and tuned.overall.candidate.k > 1)
      assert.equal(6, #tuned.sweeps[2].rows)
    end)
  end

  it("races the next fastest when every finalist fails", function()
    local tuned = tune { call = "assert(k == 4)" }
    assert.same({ { k = 4 }, true }, { tuned.best[1].candidate, tuned.best[1].confirmed })
  end)

  it("has no winner when all fail in it", function()
    local tuned, result = tune { call = "answer = 2" }
    assert.same({ 1, {}, 8 }, { result.status, tuned.best, #tuned.rejected })
  end)

  local TOO_MUCH = "if crowded then rl.empty { 2 ^ 46 } end"
  for _, stage in ipairs { "build", "call" } do
    it("times finalists apart when memory runs out in a " .. stage, function()
      local tuned, result = tune { [stage] = TOO_MUCH }
      assert.same({}, losers(tuned))
      assert.is_true(tuned.best[1].confirmed)
      assert.matches("timed_apart: ", result.stdout)
    end)
  end

  it("rejects only the finalist whose kernel faults #cuda #fault", function()
    local fault = [[rl.kernel({ name = "stray", source = "__global__ void stray(float *y) "
      .. "{ y[1LL << 44] = 1; }" }):launch({ grid = 1, block = 1 }, out)]]
    local tuned, result = tune({ call = FIRST:format(fault) }, "cuda")
    assert.equal(0, result.status, result.stderr)
    assert.same({ "crashed 1 at 2" }, losers(tuned))
    assert.is_true(tuned.best[2].confirmed and tuned.overall.candidate.k > 1)
  end)

  it("keeps apart candidates that print alike", function()
    local tuned = rl.tune {
      space = { k = { 1, "1" } },
      device = "cpu",
      budget_us = 500,
      case = function()
        return { impls = { idle = function() end } }
      end,
    }
    local rows = tuned.sweeps[2].rows
    assert.not_equal(rows[1].impl, rows[2].impl)
  end)
end)
