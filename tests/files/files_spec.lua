local devices = require "support.devices"
local lfs = require "lfs"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local function listing(folder)
  local names = {}
  for name in lfs.dir(folder) do
    names[#names + 1] = not name:find "^%.%.?$" and name or nil
  end
  table.sort(names)
  return names
end

local function in_folder(title, body)
  it(title, function()
    support.with_folder({}, function(folder)
      body(folder .. "/")
    end)
  end)
end

for device, title in devices.each "rl.save" do
  describe(title, function()
    in_folder("writes the elements of any view", function(folder)
      local x = rl.randn({ 3, 4, 5 }, { device = device, dtype = "f16", seed = 1 })
      local views = {
        dense = x,
        transposed = x:transpose(1, 3),
        offset = x:narrow(1, 2, 2),
        expanded = x:narrow(2, 2, 1):expand { 3, 2, 5 },
        scalar = x:select(1, 2):select(1, 3):select(1, 4),
        empty = x:narrow(2, 1, 0),
      }
      rl.save(folder .. "all.safetensors", views)
      local all = rl.load(folder .. "all.safetensors")
      for name, view in pairs(views) do
        rl.save(folder .. "one.npy", view)
        for _, loaded in ipairs { all[name], rl.load(folder .. "one.npy") } do
          assert.same({ "f16", view.shape }, { loaded.dtype, loaded.shape })
          assert.same(view:totable(), loaded:totable())
          assert.equal(rl.default_device(), loaded.device)
        end
      end
      assert.same({ "all.safetensors", "one.npy" }, listing(folder))
    end)
  end)
end

describe("rl.save", function()
  local x = rl.arange(3, { device = "cpu" })

  it("keeps the old file and leaves nothing else when a write fails", function()
    for name, value in pairs { ["x.npy"] = "x", ["x.safetensors"] = "{ x = x }" } do
      support.with_folder({ [name] = "old" }, function(folder)
        local script = 'local rl = require "ropelab"; local x = rl.zeros { 2^20 }; rl.save(%q, %s)'
        local limited = 'trap "" XFSZ; ulimit -f 64; exec "$@"'
        local words =
          { "sh", "-c", limited, "sh", support.binary, "-e", script:format(name, value) }
        local result = support.execute(words, { cwd = folder, env = support.without_gpu() })
        assert.equal(1, result.status)
        assert.matches(name .. ": cannot write the file", result.stderr, 1, true)
        assert.same({ name }, listing(folder))
        assert.equal("old", support.read(folder .. "/" .. name))
      end)
    end
  end)

  in_folder("writes through a link, and keeps the file's permissions", function(folder)
    support.execute { "chmod", "640", support.write(folder .. "real.npy", "old") }
    assert(lfs.link("real.npy", folder .. "link.npy", true))
    rl.save(folder .. "link.npy", x)
    assert.same({ 0, 1, 2 }, rl.load(folder .. "real.npy"):totable())
    assert.equal("rw-r-----", lfs.attributes(folder .. "real.npy", "permissions"))
  end)

  in_folder("refuses what it cannot write", function(folder)
    local freed = x:clone()
    freed:free()
    assert(lfs.mkdir(folder .. "folder.npy"))
    for _, case in ipairs {
      { "NumPy has no bf16; save it as .safetensors", "x.npy", x:to { dtype = "bf16" } },
      { "NumPy has no f8e5m2; save it as .safetensors", "x.npy", x:to { dtype = "f8e5m2" } },
      { "a .npy file holds one tensor", "x.npy", { x = x } },
      { "value must be a tensor, got nil", "x.npy" },
      { "value must be a table of tensors by name", "x.safetensors", x },
      { "value.b must be a tensor, got 3", "x.safetensors", { a = x, b = 3 } },
      { "value.a has been freed", "x.safetensors", { a = freed } },
      { "each key of value must be", "x.safetensors", { x } },
      { "each key of value must be", "x.safetensors", { __metadata__ = x } },
      { "each key of value must be", "x.safetensors", { ["caf\233"] = x } },
      { "path must be a name that ends in .npy or .safetensors", "x.pt", x },
      { "path must be the name of a file", "x\0.npy", x },
      { "missing/x.npy: cannot write the file", "missing/x.npy", x },
      { "it is a folder", "folder.npy", x },
    } do
      refuses(case[1], function()
        rl.save(folder .. case[2], case[3])
      end)
    end
    assert.same({ "folder.npy" }, listing(folder))
  end)
end)

describe("rl.load", function()
  in_folder("knows a format by its contents where the name does not tell", function(folder)
    rl.save(folder .. "a.NPY", rl.arange(2))
    rl.save(folder .. "b.safetensors", { x = rl.arange(3) })
    assert(os.rename(folder .. "a.NPY", folder .. "a"))
    assert(os.rename(folder .. "b.safetensors", folder .. "b.safetensors:x"))
    assert.same({ 0, 1 }, rl.load(folder .. "a"):totable())
    assert.same({ 0, 1, 2 }, rl.load(folder .. "b.safetensors:x").x:totable())
  end)

  in_folder("refuses what it cannot read, and closes the file", function(folder)
    rl.save(folder .. "x.npy", rl.arange(2))
    support.write(folder .. "x.npz", "PK\3\4\20\0\0\0")
    support.write(folder .. "lfs.safetensors", "version https://git-lfs.github.com/spec/v1\n")
    support.write(folder .. "x.csv", "1,2\n")
    support.execute { "mkfifo", folder .. "pipe.npy" }
    collectgarbage()
    local open_before = #listing "/proc/self/fd"
    for _, case in ipairs {
      { "missing.npy: cannot read the file", "missing.npy" },
      { "it is a folder", "" },
      { "it is not a regular file", "pipe.npy" },
      { "this is a zip archive", "x.npz" },
      { "git lfs pull", "lfs.safetensors" },
      { "neither a .npy nor a .safetensors file", "x.csv" },
      { "holds one tensor and no names", "x.npy", { name = "q" } },
      { 'did you mean "device"', "x.npy", { devise = "cpu" } },
      { "device must be", "x.npy", { device = "gpu" } },
      { "name must be a string", "x.safetensors", { name = 1 } },
      { "names must be a list", "x.safetensors", { names = "q" } },
      { "names[2] must be a string", "x.safetensors", { names = { "q", 2 } } },
      { "give only one of", "x.safetensors:q", { name = "k" } },
      { "give only one of", "x.safetensors", { name = "k", names = { "q" } } },
    } do
      refuses(case[1], function()
        rl.load(folder .. case[2], case[3])
      end)
    end
    assert.equal(open_before, #listing "/proc/self/fd")
  end)
end)
