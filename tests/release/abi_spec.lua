local lfs = require "lfs"
local support = require "support"

local HEADER = support.tests .. "/../src/ropelab.h"

describe("the check of a released header", function()
  if not lfs.attributes(HEADER) or support.execute({ "cc", "--version" }).status ~= 0 then
    pending "needs the source tree and a C compiler"
    return
  end

  local released = support.read(HEADER)
  local program = support.ropelab({ support.tests .. "/release/abi.lua", HEADER }).stdout

  local function compile_after(pattern, replacement)
    local changed, count = released:gsub(pattern, replacement, 1)
    assert.equal(1, count)
    return support.with_folder({ ["ropelab.h"] = changed, ["a.c"] = program }, function(folder)
      return support.execute({ "cc", "-fsyntax-only", "-I.", "a.c" }, { cwd = folder })
    end)
  end

  it("passes a new constant, and an option in a reserved field", function()
    for pattern, replacement in pairs {
      RL_DTYPE_COUNT = "RL_NEW, %0",
      ["int64_t reserved%[(%d)%]"] = "int64_t option, reserved[%1 - 1]",
    } do
      local result = compile_after(pattern, replacement)
      assert.equal(0, result.status, result.stderr)
    end
  end)

  for _, change in ipairs {
    { "RL_F16,", "RL_NEW, %0", "RL_F16 has changed" },
    { "double atol, rtol;", "double rtol, atol;", "rl_tolerance.atol has changed" },
    { "double elapsed_us;", "int64_t elapsed_us;", "rl_lap.elapsed_us has changed" },
    { "} rl_rope_options;", "int64_t option; %0", "the size of rl_rope_options has changed" },
    { "rl_sync%(void%)", "rl_sync(int)", "conflicting types" },
  } do
    it("says: " .. change[3], function()
      local result = compile_after(change[1], change[2])
      assert.not_equal(0, result.status)
      assert.matches(change[3], result.stderr, 1, true)
    end)
  end
end)
