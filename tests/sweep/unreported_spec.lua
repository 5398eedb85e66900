local support = require "support"

describe("a sweep with failed rows", function()
  local SWEEP = [[local results = require("ropelab").sweep {
    grid = { n = { 1, 2 } }, case = function(p) error("no luck " .. p.n) end }]]

  it("names the first on standard error if the script does not print them", function()
    local run = support.ropelab { "-e", SWEEP }
    assert.same({ 1, "" }, { run.status, run.stdout })
    assert.matches('first failure in "sweep" is n=1: error: .*no luck 1', run.stderr)
  end)

  it("does not repeat what was printed", function()
    for _, ending in ipairs { " results:print()", " print(results)" } do
      local run = support.ropelab { "-e", SWEEP .. ending }
      assert.equal(1, run.status)
      assert.not_matches("first failure", run.stderr)
    end
  end)
end)
