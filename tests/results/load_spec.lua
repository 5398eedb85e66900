local json = require "ropelab.base.json"
local refuses = require "support.refuses"
local rl = require "ropelab"
local saved = require "report.saved"
local support = require "support"

local row, sweep = saved.row, saved.sweep

local POINTS = { { n = 1 }, { n = 2 }, { n = 3 } }

describe("rl.load_results", function()
  it("gives all the rows, each sweep, and the means to write them", function()
    local first = sweep("s", "n", { row(POINTS[1], "x", 1 / 3) }, POINTS)
    local second = sweep("s", "n", { row(POINTS[1], "x", 2) })
    support.with_folder({ f = saved.text { first, second } }, function(folder)
      local results = rl.load_results(folder .. "/f")
      assert.same({ first.rows[1], second.rows[1] }, results.rows)
      assert.same({ POINTS[2], POINTS[3] }, results.sweeps[1].missing)
      assert.equal("GPU A", results.header.device_name)
      assert.matches("0.333.*2.00", tostring(results))
      results:print { format = "json", file = folder .. "/rows" }
      assert.same(results.rows, json.decode(support.read(folder .. "/rows"), "rows"))
      results.sweeps[2]:plot { format = "svg", axis = "n", file = folder .. "/chart" }
      assert.matches("^<svg.*500 GB/s.*</svg>\n$", support.read(folder .. "/chart"))
    end)
  end)

  it("does not take a sweep for a search by its name alone", function()
    local first = sweep("s", "n", { row(POINTS[1], "x", 1) })
    local second = sweep("s: finalists", "n", { row(POINTS[1], "x", 2) })
    support.with_folder({ f = saved.text { first, second } }, function(folder)
      assert.equal(2, #rl.load_results(folder .. "/f").rows)
    end)
  end)

  it("reports a bad path at the caller's line", function()
    for message, path in pairs { ["got 3"] = 3, ["cannot read absent.jsonl"] = "absent.jsonl" } do
      refuses(message, function()
        rl.load_results(path)
      end)
    end
  end)
end)
