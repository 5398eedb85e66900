local Watched = require "ropelab.cli.watched"
local helpers = require "kernel.helpers"
local host = require "ropelab.host"
local lfs = require "lfs"
local support = require "support"
local terminal = require "support.terminal"

local on_terminal = terminal.available and it or pending

local CTRL_C, IDLE = "\3", "Ctrl-C leaves"

-- Watches main.lua, and leaves by Ctrl-C. Gives what was on the screen.
local function watching(files, body)
  local screen
  support.with_folder(files, function(folder)
    terminal.run({ folder .. "/main.lua", "--watch", "--device", "cpu", folder }, function(session)
      body(session, function(name, text)
        return support.write(folder .. "/" .. name, text)
      end, folder)
      session:type(CTRL_C)
      assert.equal(130, session:status())
      screen = session:screen()
    end)
  end)
  return screen
end

describe("--watch", function()
  on_terminal("runs again for each way of saving", function()
    local files = { ["main.lua"] = 'print("is " .. require "part")', ["part.lua"] = "return 1" }
    local screen = watching(files, function(session, save, folder)
      local part = folder .. "/part.lua"
      local ways = {
        function(text)
          assert(os.rename(save("draft", text), part))
        end,
        function(text)
          assert(os.rename(part, part .. "~"))
          save("part.lua", text)
        end,
        function(text)
          save("part.lua", "")
          save("part.lua", text)
        end,
        function(text)
          assert(lfs.link(save("target", text), folder .. "/link", true))
          assert(os.rename(folder .. "/link", part))
        end,
        function(text)
          save("target", text)
        end,
      }
      for number, way in ipairs(ways) do
        session:expect("is " .. number)
        session:expect("finished; watching 2 files, " .. IDLE)
        way("return " .. number + 1)
      end
      session:expect "is 6"
      session:expect(IDLE)
    end)
    assert.not_matches("interrupted", screen)
  end)

  on_terminal("goes on after a syntax error, a missing module, a crash and a hang", function()
    watching({ ["main.lua"] = "x = = 1" }, function(session, save)
      session:expect "failed with status 1"
      save("main.lua", 'require "later"')
      session:expect "module 'later' not found"
      session:expect(IDLE)
      save("later.lua", 'local ffi = require "ffi"; ffi.cdef "int raise(int);"; ffi.C.raise(9)')
      session:expect "killed by signal 9"
      session:expect(IDLE)
      save("later.lua", 'print "hangs"; while true do end')
      session:expect "hangs"
      save("later.lua", 'print "mended"; io.read()')
      session:expect "later.lua changed; running again\nmended"
    end)
  end)

  on_terminal("shows a sweep's finished points at Ctrl-C", function()
    local script = [[require("ropelab").sweep { grid = { n = { 1, 2 } }, budget_us = 1,
      case = function(p)
        if p.n == 2 then print "second"; while true do end end
        return { impls = { a = function() end } }
      end }]]
    local screen = watching({ ["main.lua"] = script }, function(session)
      session:expect "second"
    end)
    assert.matches("interrupted after 1 of 2 points", screen)
  end)

  on_terminal("follows a kernel's file and its headers, even those that do not compile", function()
    if not helpers.has_compiler then
      pending "this build has no CUDA"
    end
    local script = [[local file = ... .. "/k.cu"
      print(require("ropelab").kernel { file = file, name = "k", arch = 90 })]]
    local source = '#include "k.h"\n__global__ void k(T *%s) {}'
    local files = { ["main.lua"] = script, ["k.cu"] = source:format "x", ["k.h"] = "#error\n" }
    watching(files, function(session, save)
      session:expect "failed with status 1"
      save("k.h", "typedef float T;")
      session:expect "k(f32* x)"
      session:expect(IDLE)
      save("k.cu", source:format "y")
      session:expect "k(f32* y)"
    end)
  end)

  it("refuses what it cannot run again", function()
    for problem, args in pairs {
      ["needs a script\n"] = {},
      ["not standard input"] = { "-" },
      ["no regular file absent.lua"] = { "absent.lua" },
      ["does not apply to info"] = { "info" },
      ["with %-i"] = { "-i", "-e", "" },
      ["with %-%-out"] = { "--out", "rows.jsonl", "-e", "" },
    } do
      local result = support.ropelab({ "--watch", unpack(args) }, { files = {} })
      assert.equal(2, result.status)
      assert.matches(problem, result.stderr)
    end
  end)
end)

describe("the watched files", function()
  local function with_run(body)
    support.with_folder({ a = "1", b = "1" }, function(folder)
      local watched = Watched.new(folder .. "/a")
      watched:begin()
      local function read(name, is_young)
        local path = folder .. "/" .. name
        local changed_at = watched.began + (is_young and 1 or -1)
        watched:add { path = path, stamp = host.stamp(path), changed_at = changed_at }
        return path
      end
      body(watched, read, folder .. "/a")
    end)
  end

  it("are saved together, and wait for one that is empty or has gone", function()
    with_run(function(watched, read, a)
      local b = read "b"
      support.write(a, "22")
      for _, change in ipairs { support.write, os.remove } do
        change(b, "")
        assert.is_true(select(3, watched:saved(true)))
      end
      support.write(b, "22")
      local paths, _, is_partial = watched:saved(true)
      assert.same({ { a, b }, false }, { paths, is_partial })
    end)
  end)

  it("include one that is saved between two readings", function()
    with_run(function(watched, read)
      local b = support.write(read "b", "22")
      read("b", true)
      watched:finish(true)
      assert.same({ b }, (watched:saved(false)))
    end)
  end)

  it("leave out what the run itself writes, until someone else saves it", function()
    for _, is_by_lua in ipairs { true, false } do
      with_run(function(watched, read)
        local b = read("b", not is_by_lua)
        for run = 2, 3 do
          support.write(b, ("x"):rep(run))
          if is_by_lua then
            watched:add { path = b, written = true }
          end
          assert.same({}, (watched:saved(true)))
          read("b", true)
          watched:finish(true)
          assert.same({}, (watched:saved(false)))
          support.write(b, "edited")
          assert.same({ b }, (watched:saved(false)))
          watched:begin()
        end
      end)
    end
  end)

  it("lose one that a whole run no longer reads, but not after a failure", function()
    with_run(function(watched, read)
      read "b"
      for _, case in ipairs { { false, 2 }, { true, 1 } } do
        watched:begin()
        watched:finish(case[1])
        assert.equal(case[2], watched:count())
      end
    end)
  end)
end)
