-- Runs the C tests in this folder, so that `ropelab test` covers them where there is no CTest.
local lfs = require "lfs"
local paths = require "ropelab.base.paths"
local support = require "support"

describe("C test #ctest", function()
  for file in lfs.dir(support.tests .. "/c") do
    local name = file:match "^(.*)%.c$"
    if name then
      it(name, function()
        if not lfs.attributes(paths.c_tests) then
          pending "the release archive leaves out the C tests"
        end
        local result = support.execute { paths.c_tests .. "/" .. name }
        assert.equal(0, result.status, result.stdout .. result.stderr)
      end)
    end
  end
end)
