local support = require "support"
local terminal = require "support.terminal"

local on_terminal = terminal.available and it or pending

local UP = "\27[A"

-- The status with which the C library reports a fault, through the check that every call takes.
local PRETEND = "local n = require 'ropelab.base.native' n.check(n.C.RL_ERROR_FAULT)\n"

local ILLEGAL_ACCESS = [[
local source = 'extern "C" __global__ void poke(float *x, int far) { x[(long long)far << 38] = 1; }'
local kernel = rl.kernel { name = "poke", source = source }
local x = rl.zeros { 2 ^ 20 }
kernel:launch({ grid = { 1 }, block = { 1 } }, x, 1)
]]

local function assert_recovers(device, fault)
  local stdin = "kept = 1\n"
    .. fault
    .. "kept\nrestart()\n"
    .. "kept, rl.full({ 2 }, 3):sum(), rl.default_device(), require('ropelab.base.native').faulted"
  local result = support.ropelab({ "--device", device }, { stdin = stdin })
  assert.equal(("1\nnil\t6\t%s\tfalse\n"):format(device), result.stdout, result.stderr)
  assert.equal(1, support.count(result.stderr, "Type restart%(%)"))
  assert.equal(0, result.status)
  return result
end

describe("after a GPU fault, the REPL", function()
  it("says so once, and restarts on the same device", function()
    assert_recovers("cpu", PRETEND)
  end)

  it("recovers from an illegal access #cuda #fault", function()
    assert.matches("GPU fault: ", assert_recovers("cuda:0", ILLEGAL_ACCESS).stderr)
  end)

  it("does not run the script of -i again", function()
    local args = { "-i", "-e", "print 'script' " .. PRETEND }
    local result = support.ropelab(args, { stdin = "restart()\nexit(4)" })
    assert.same({ 4, "script\n" }, { result.status, result.stdout })
    assert.matches("A kernel faulted", result.stderr)
  end)

  for title, name in pairs { ["in a file"] = "/history", ["with no file"] = false } do
    on_terminal("keeps the history " .. title, function()
      support.with_folder({}, function(folder)
        terminal.run({}, function(repl)
          repl:expect "> "
          repl:type("6 * 7\n" .. PRETEND)
          repl:expect "Type restart()"
          repl:expect "> "
          repl:type "restart()\n"
          repl:expect "Ctrl-D leaves.\n> "
          repl:type(UP:rep(3) .. "\n")
          repl:expect "42\n> "
        end, name and folder .. name)
      end)
    end)
  end
end)
