-- Runs each example in the manual that stands alone: a Lua block that opens by requiring ropelab.
local lfs = require "lfs"
local support = require "support"

local DOCS = support.tests .. "/../docs"
local STANDS_ALONE = '```lua\n(local rl = require "ropelab"\n.-)```'

describe("the manual", function()
  if not lfs.attributes(DOCS) then
    pending "has examples that run, but it is not installed"
    return
  end

  local pages = {}
  for name in lfs.dir(DOCS) do
    pages[#pages + 1] = name:match ".*%.md$"
  end
  table.sort(pages)

  local examples = 0
  for _, page in ipairs(pages) do
    local number = 0
    for code in support.read(DOCS .. "/" .. page):gmatch(STANDS_ALONE) do
      number, examples = number + 1, examples + 1
      it(("runs example %d of %s"):format(number, page), function()
        local result = support.ropelab({ "example.lua" }, { files = { ["example.lua"] = code } })
        assert.equal(0, result.status, result.stderr)
      end)
    end
  end

  it("has examples", function()
    assert.is_true(examples > 0)
  end)
end)
