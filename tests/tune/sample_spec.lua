local candidates = require "ropelab.tune.candidates"
local params = require "ropelab.base.params"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local function space_of(sizes)
  local space = {}
  for i, size in ipairs(sizes) do
    space["a" .. i] = {}
    for value = 1, size do
      space["a" .. i][value] = value
    end
  end
  return space
end

local function tens(count)
  local sizes = {}
  for i = 1, count do
    sizes[i] = 10
  end
  return space_of(sizes)
end

local function count_distinct(list)
  local seen, count = {}, 0
  for _, candidate in ipairs(list) do
    count = count + (seen[params.key(candidate)] and 0 or 1)
    seen[params.key(candidate)] = true
  end
  return count
end

describe("a sample of candidates", function()
  it("has each allowed one once, if it is large enough", function()
    math.randomseed(1)
    local function allow(candidate)
      return candidate.a1 ~= 2
    end
    for seed = 1, 30 do
      local space = space_of { math.random(6), math.random(6), math.random(6) }
      table.insert(space.a2, 1)
      local all = candidates.read({ space = space, allow = allow }, 1)
      local options = { space = space, allow = allow, max_candidates = 1000, seed = seed }
      local drawn, sample = candidates.read(options, 1)
      assert.same({ #all, #all, #all }, { #drawn, count_distinct(drawn), sample.space })
      assert.equal(#all, count_distinct(table.move(all, 1, #all, #drawn + 1, drawn)))
    end
  end)

  for _, axes in ipairs { 4, 15, 40 } do
    it(("is even and repeatable in a space of 1e%d"):format(axes), function()
      local function draw(count, seed)
        return candidates.read({ space = tens(axes), max_candidates = count, seed = seed }, 1)
      end
      local drawn, sample = draw(1000, 7)
      assert.equal(1000, count_distinct(drawn))
      assert.near(1, sample.space / 10 ^ axes, 1e-12)
      assert.same({ unpack(drawn, 1, 5) }, (draw(5, 7)))
      assert.not_same({ unpack(drawn, 1, 5) }, (draw(5, 8)))
      for axis = 1, axes do
        local counts = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }
        for _, candidate in ipairs(drawn) do
          counts[candidate["a" .. axis]] = counts[candidate["a" .. axis]] + 1
        end
        assert.is_true(math.min(unpack(counts)) > 55 and math.max(unpack(counts)) < 145)
      end
    end)
  end

  it("refuses what cannot be drawn", function()
    for problem, options in pairs {
      ["max_candidates or max_seconds tries a sample"] = {},
      ["seed picks a sample"] = { seed = 1 },
      ["max_seconds must be a positive number"] = { max_seconds = 0 / 0 },
      ["max_candidates must be"] = { max_candidates = 0 },
      ["seed must be"] = { max_candidates = 1, seed = 0.5 },
      ["over the limit of 100000"] = { max_candidates = 50001 },
    } do
      refuses(problem, function()
        options.space = tens(9)
        candidates.read(options, 2)
      end)
    end
  end)
end)

describe("a sampled search", function()
  it("says how much it tried, also once it is saved", function()
    local tuned = rl.tune {
      space = tens(9),
      max_candidates = 3,
      seed = 5,
      grid = { n = { 1, 2 } },
      case = function()
        return { impls = { idle = function() end } }
      end,
      device = "cpu",
      budget_us = 100,
    }
    assert.same({ tried = 3, space = 1e9, seed = 5, timed_out = false }, tuned.sample)
    assert.equal(6, #tuned.rows)
    support.with_folder({}, function(folder)
      tuned:save(folder .. "/saved")
      assert.same(tuned.sample, rl.load_results(folder .. "/saved").sample)
      for _, format in ipairs { "table", "markdown", "html", "svg", "plot" } do
        tuned:print { format = format, file = folder .. "/report" }
        assert.matches("tried 3 of 1000000000 candidates", support.read(folder .. "/report"))
      end
    end)
  end)

  -- The clock is a file, to which each trial of the search adds a second.
  local SCRIPT = [[
    local rl, ffi, host = require "ropelab", require "ffi", require "ropelab.host"
    ffi.cdef "int raise(int);"
    function host.seconds()
      return select(3, host.stamp "clock")
    end
    local values = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }
    rl.tune({ space = { a = values, b = values, c = values }, grid = { n = { 1, 2 } },
      max_seconds = 7, budget_us = 100, device = "cpu",
      case = function()
        local clock = io.open("clock", "a")
        clock:write "."
        clock:close()
        local crashes = (arg[1] or ""):find("," .. host.seconds() .. ",")
        return { impls = { idle = function() return crashes and ffi.C.raise(9) end } }
      end }):print()]]

  local function in_folder(body)
    support.with_folder({ ["t.lua"] = SCRIPT, clock = "" }, function(folder)
      body(function(...)
        local result = support.ropelab({ ... }, { cwd = folder, env = support.without_gpu() })
        assert.equal(0, result.status, result.stderr .. result.stdout)
        return result.stdout
      end, folder)
    end)
  end

  local TRIED = "tried 4 of 1000 candidates %(0.4%%%), drawn with seed 0, until max_seconds"

  it("stops after the candidate at which its time runs out, and misses nothing", function()
    in_folder(function(run, folder)
      assert.matches("^tune: 8 trials, 0 rejected\n" .. TRIED, run("t.lua", "--out", "rows"))
      local report = run("report", "rows")
      assert.matches(TRIED, report)
      assert.not_matches("MISSING", report)
      assert.is_true(#report < 4000)
      assert.matches("tried 4 of 1000", run("report", "rows", "rows"))
      run("compare", "rows", "rows")
      local loaded = rl.load_results(folder .. "/rows")
      assert.same({ 8, true }, { loaded.rows[8].search_s, loaded.sample.timed_out })
    end)
  end)

  it("counts the time before a crash, and draws no more after a crash in the race", function()
    in_folder(function(run)
      -- The third trial's case is called twice, and so takes two seconds.
      assert.matches("^tune: 6 trials, 2 rejected\ntried 3 of 1000", run("t.lua", ",3,10,"))
    end)
  end)

  it("resumes with the same candidates, and the time that was left", function()
    in_folder(function(run, folder)
      run("t.lua", "--out", "rows")
      local whole, text = rl.load_results(folder .. "/rows"), support.read(folder .. "/rows")
      for _, kept in ipairs { 3, 8 } do
        support.write(folder .. "/rows", text:match(("[^\n]*\n"):rep(1 + kept)))
        assert.matches(TRIED, run("t.lua", "--out", "rows", "--resume"))
        for i, row in ipairs(rl.load_results(folder .. "/rows").rows) do
          assert.same({ whole.rows[i].params, i }, { row.params, row.search_s })
        end
      end
    end)
  end)
end)
