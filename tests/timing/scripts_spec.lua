local support = require "support"

local function study(name, ...)
  local run = support.ropelab { ("%s/sweeps/%s.lua"):format(support.scripts, name), ... }
  assert.equal(0, run.status, run.stderr)
  return run.stdout
end

describe("the script", function()
  it("timing_pitfalls times and explains each mode", function()
    local text = study "timing_pitfalls"
    for _, mode in ipairs { "steady", "cold", "warm", "host", "wall" } do
      assert.matches(("\n%s +[%%d.]+ +[%%d.]+ .*\n%s +%%u"):format(mode, mode), text)
    end
  end)

  it("timer_calibration counts every race", function()
    local text, races = study("timer_calibration", "1"), 0
    for a, b, c, d in text:gmatch "| (%d) | (%d) | (%d) | (%d) |" do
      races = races + a + b + c + d
    end
    assert.equal(4, races)
    assert.matches("| `steady` | [%d.]+ |", text)
  end)

  local recent = "import sys; sys.exit(sys.version_info < (3, 10))"
  if support.execute({ "python3", "-c", recent }).status ~= 0 then
    pending "triton_timers needs Python 3.10"
    return
  elseif support.sanitized then
    pending "triton_timers needs a library that Python can load, which a sanitised one is not"
    return
  end

  it("triton_timers calls the library and the executable", function()
    local check = support.tests .. "/timing/triton_timers_check.py"
    local run = support.execute { "python3", check, support.scripts .. "/peers", support.prefix }
    assert.equal(0, run.status, run.stderr)
    assert.matches("| `warm` | [%d.]+ | [%d.]+ |", run.stdout)
  end)
end)
