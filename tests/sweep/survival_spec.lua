local file = require "ropelab.results.file"
local support = require "support"
local terminal = require "support.terminal"

local count = support.count

-- Three points and two implementations. `%s` is the body of `mishap`, which is called at n = 2
-- from the place that the script's argument names.
local SCRIPT = [[
  local ffi, rl = require "ffi", require "ropelab"
  ffi.cdef "int raise(int); void *signal(int, void *); unsigned sleep(unsigned);"
  local function mishap() %s end
  print "before"
  io.stderr:write "aside\n"
  local results = rl.sweep {
    vary = { n = { 1, 2, 3 } },
    budget_us = 100,
    case = function(p)
      print("case " .. p.n)
      local calls = 0
      if p.n == 2 and arg[1] == "case" then mishap() end
      local function b()
        calls = calls + 1
        if p.n == 2 and arg[1] == (calls <= 2 and "check" or "timing") then mishap() end
      end
      return { args = { rl.zeros { 4 } }, impls = { a = function() end, b = b } }
    end,
  }
  for _, row in ipairs(results.rows) do
    print(row.params.n, row.impl, row.status, row.reason)
  end
  print("restarted", rl.restarted)
]]
-- AddressSanitizer's handler would turn the signal into a report and an exit.
local SEGFAULT = "ffi.C.signal(11, nil) ffi.C.raise(11)"
local FAULT = [[local native = require "ropelab.base.native"
  native.faulted = true; error "GPU fault: pretended"]]

local function run(mishap, ...)
  local files = { ["s.lua"] = SCRIPT:format(mishap) }
  return support.ropelab({ "s.lua", "--device", "cpu", ... }, { files = files })
end

local function statuses(result)
  local found = {}
  for n, impl, status in result.stdout:gmatch "\n(%d)\t(%a+)\t(%a+)" do
    found[#found + 1] = status ~= "ok" and ("%s %s %s"):format(n, impl, status) or "ok"
  end
  return table.concat(found, ", ")
end

describe("a sweep in a script", function()
  it("is not restarted when all goes well", function()
    local result = run ""
    assert.same({ 0, "aside\n" }, { result.status, result.stderr })
    assert.matches("restarted\tfalse", result.stdout)
  end)

  for name, case in pairs {
    ["a segmentation fault"] = { SEGFAULT, "crashed", "signal 11" },
    ["being killed"] = { "ffi.C.raise(9)", "crashed", "signal 9" },
    ["an exit"] = { "os.exit(0)", "crashed", "exited with status 0" },
    ["a GPU fault"] = { FAULT, "crashed", "GPU fault: pretended" },
    ["a compiled loop"] = { "while true do end", "timeout", "%-%-timeout of 1.5 s" },
    ["a stuck call"] = { "ffi.C.sleep(60)", "timeout", "%-%-timeout of 1.5 s" },
  } do
    it("loses one row to " .. name .. ", and prints nothing twice", function()
      local result = run(case[1], "check", "--timeout", case[2] == "timeout" and 1.5 or 100)
      assert.equal(1, result.status)
      assert.equal(("ok, ok, ok, 2 b %s, ok, ok"):format(case[2]), statuses(result))
      assert.matches("^before\ncase 1\ncase 2\ncase 3\n1\ta", result.stdout)
      assert.matches(case[3] .. ".*restarted\ttrue", result.stdout)
      assert.matches('^aside\nwarning: sweep "sweep", b at n=2: [^\n]*\n$', result.stderr)
    end)
  end

  it("gives one row to a crash in the case itself", function()
    local result = run(SEGFAULT, "case")
    assert.equal("ok, ok, 2 nil crashed, ok, ok", statuses(result))
    assert.equal(1, count(result.stdout, "case 2"))
  end)

  it("marks all that were being timed together", function()
    local result = run(SEGFAULT, "timing")
    assert.equal("ok, ok, 2 a crashed, 2 b crashed, ok, ok", statuses(result))
    assert.matches("timed together", result.stdout)
  end)

  it("goes on without a restart when memory runs out", function()
    local result = run("rl.empty { 2 ^ 44 }", "check")
    assert.equal("ok, ok, ok, 2 b error, ok, ok", statuses(result))
    assert.matches("memory.*restarted\tfalse", result.stdout)
  end)

  it("saves each row once across restarts, from standard input too", function()
    support.with_folder({}, function(folder)
      local args = { "-", "check", "--device", "cpu", "--out", folder .. "/r.jsonl" }
      assert.equal(1, support.ropelab(args, { stdin = SCRIPT:format(SEGFAULT) }).status)
      local rows = file.read(folder .. "/r.jsonl").sweeps[1].rows
      assert.same({ 6, "crashed" }, { #rows, rows[4].status })
      assert.equal(7, count(support.read(folder .. "/r.jsonl"), "\n"))
    end)
  end)

  it("stops and keeps its rows after a fault where nothing can restart it", function()
    local env = { ROPELAB_SUPERVISE = "0" }
    local options = { stdin = SCRIPT:format(FAULT), env = env }
    local result = support.ropelab({ "-", "check", "--device", "cpu" }, options)
    assert.same({ 1, "ok, ok, 2 b crashed" }, { result.status, statuses(result) })
    assert.matches("stops after 2 of 3 points", result.stderr)
  end)

  it("finishes the other points after an illegal access #cuda #fault", function()
    local code = [[
      local kernel = rl.kernel {
        name = "poke",
        source = 'extern "C" __global__ void poke(float *x, int far) '
          .. '{ x[(long long)far << 38] = 1; }',
      }
      local results = rl.sweep {
        points = { { far = 0, n = 1 }, { far = 1, n = 2 }, { far = 0, n = 3 } },
        budget_us = 1000,
        case = function(p)
          local function poke(x) kernel:launch({ grid = { 1 }, block = { 1 } }, x, p.far) end
          local function tame(x) kernel:launch({ grid = { 1 }, block = { 1 } }, x, 0) end
          local impls = { poke = poke, tame = tame }
          return { args = { rl.zeros { 2 ^ 20 } }, inouts = { 1 }, impls = impls }
        end,
      }
      print()
      for _, row in ipairs(results.rows) do
        print(row.params.n, row.impl, row.status, row.reason)
      end]]
    local result = support.ropelab { "--device", "cuda", "-e", code }
    assert.equal("ok, ok, 2 poke crashed, ok, ok, ok", statuses(result), result.stderr)
    assert.matches("GPU fault", result.stdout)
    assert.equal(1, result.status)
  end)

  it("gives up on a kernel that outlasts --timeout #cuda", function()
    local code = [=[
      local kernel = rl.kernel { name = "spin", source = [[
        extern "C" __global__ void spin(float *x, int seconds) {
          unsigned long long start, now;
          asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
          do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
          while (now - start < seconds * 1000000000ULL);
          x[0] = 1;
        }]] }
      local function spin(x, seconds) kernel:launch({ grid = { 1 }, block = { 1 } }, x, seconds) end
      spin(rl.zeros { 1 }, 0)
      local results = rl.sweep {
        vary = { seconds = { 5, 0 } },
        budget_us = 1000,
        case = function(p)
          local args = { rl.zeros { 2 ^ 20 }, p.seconds }
          return { args = args, inouts = { 1 }, impls = { spin = spin } }
        end,
      }
      print()
      for _, row in ipairs(results.rows) do print(row.params.seconds, row.impl, row.status) end]=]
    local result = support.ropelab { "--device", "cuda", "--timeout", "3", "-e", code }
    assert.equal("5 spin timeout, ok", statuses(result), result.stderr)
  end)
end)

describe("a restart", function()
  local PRELUDE = [[
    local ffi = require "ffi"
    ffi.cdef "int raise(int); void *signal(int, void *);"
    function doomed(n) return rl.sweep { vary = { n = n }, case = crash } end
    function crash() ]] .. SEGFAULT .. " end"

  local function run_code(code)
    return support.ropelab { "--device", "cpu", "-e", PRELUDE, "-e", code }
  end

  it("gets through sweeps that share a name and crash everywhere", function()
    local result = run_code "print(#doomed({ 1, 2 }).rows) print(#doomed({ 1, 2, 3 }).rows)"
    assert.same({ 1, "2\n3\n" }, { result.status, result.stdout })
    assert.equal(5, count(result.stderr, "warning"))
  end)

  it("prints one document under --format json", function()
    local code = "doomed({ 1 }):print() doomed({ 2 }):print()"
    local result = support.ropelab { "--format", "json", "-e", PRELUDE, "-e", code }
    assert.is_table(require("ropelab.base.json").decode(result.stdout, "output"))
    assert.equal(2, count(result.stdout, '"crashed"'))
  end)

  for message, code in pairs {
    ["second time"] = "assert(not rl.restarted, 'second time') doomed { 1 }",
    ["ended before it reached"] = "if not rl.restarted then doomed { 1 } end",
    ["the same points"] = "doomed { rl.restarted and 1 or 2 }",
    ["outside any point"] = "doomed { 1 } crash()",
  } do
    it("is not repeated, and says: " .. message, function()
      local result = run_code(code)
      assert.same({ 1, 1 }, { result.status, count(result.stderr, "warning") })
      assert.matches(message, result.stderr)
    end)
  end
end)

describe("a signal to ropelab", function()
  local CODE = [[rl.sweep { vary = { n = { 111, 222 } }, budget_us = 100, case = function(p)
    if p.n == 222 then
      io.open("stuck", "w"):close()
      jit.off()
      while true do io.open("alive", "w"):close() end
    end
    return { args = {}, impls = { mine = function() end } }
  end }]]
  local SHELL = [["$0" --device cpu -e "$1" & until [ -e stuck ]; do sleep 0.01; done
    kill -"$2" $!; wait $!; echo "status $?"; sleep 0.2; rm -f alive; sleep 0.2; ls]]

  for signal, status in pairs { INT = 130, TERM = 143, KILL = 137 } do
    it(signal .. " ends the script too, with no restart", function()
      support.with_folder({}, function(folder)
        local words = { "sh", "-c", SHELL, support.binary, CODE, signal }
        local result = support.execute(words, { cwd = folder })
        assert.matches(("status %d\nstuck\n$"):format(status), result.stdout)
        assert.equal(signal == "INT" and 1 or 0, count(result.stdout, "\n *111 "))
        assert.not_matches("new process", result.stderr)
      end)
    end)
  end
end)

describe("a sweep on a terminal", function()
  local on_terminal = terminal.available and it or pending
  local SWEEP = "rl.sweep { vary = { n = { 111, 222, 333 } }, budget_us = 100, case = function(p) "
    .. "if p.n == 222 then os.execute 'sleep 0.2' end if p.n == 333 then print(p.n * 2) %s end "
    .. "return { args = {}, impls = { mine = function() end } } end }"

  for name, stall in pairs { interpreted = "jit.off()", compiled = "" } do
    on_terminal("shows progress, and after Ctrl-C in " .. name .. " code what is done", function()
      local code = SWEEP:format(stall .. " while true do end")
      terminal.run({ "--device", "cpu", "-e", code }, function(script)
        script:expect "666\n"
        script:type "\3"
        assert.equal(130, script:status())
        assert.matches("%] 2/3, %d+ s left", script:screen())
        assert.matches("mine.*111.*222.*interrupted after 2 of 3 points", script:screen())
      end)
    end)
  end

  on_terminal("prints what is done and returns to the REPL's prompt", function()
    terminal.run({ "--device", "cpu" }, function(repl)
      repl:expect "> "
      repl:type(SWEEP:format "while true do end" .. "\n")
      repl:expect "666\n"
      repl:type "\3"
      repl:expect "interrupted after 2 of 3 points"
      repl:expect "> "
      repl:type "os.exit(7)\n"
      assert.equal(7, repl:status())
    end)
  end)
end)
