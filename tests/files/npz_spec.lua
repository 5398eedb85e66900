local bytes = require "files.bytes"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local function array(descr, shape, numbers)
  return bytes.npy(bytes.npy_dict(descr, shape), bytes.array("float", numbers))
end

local Q, K = array("<f4", "(2,)", { 1, 2 }), array("<f4", "(1, 1)", { 3 })

local function load(contents, path, options)
  return support.with_folder({ [path:match "^[^:]*"] = contents }, function(folder)
    return (rl.load(folder .. "/" .. path, options))
  end)
end

local function assert_refused(cause, contents)
  support.with_folder({ ["a.npz"] = contents }, function(folder)
    refuses(cause, function()
      rl.load(folder .. "/a.npz:q")
    end)
  end)
end

describe("a .npz archive", function()
  local both = bytes.zip { { "q.npy", Q }, { "notes.txt", "text" }, { "k.npy", K } }

  it("gives its arrays by name, whatever the file is called", function()
    for _, path in ipairs { "a.npz", "a.NPZ", "a", "a.npy" } do
      local all = load(both, path)
      assert.same({ { 1, 2 }, { { 3 } } }, { all.q:totable(), all.k:totable() })
    end
    assert.same({ { 3 } }, load(both, "a.npz:k"):totable())
  end)

  it("reads complex numbers only when asked to", function()
    local turns = bytes.zip { { "q.npy", array("<c8", "(2,)", { 1, 2, 3, 4 }) } }
    assert.same({ { 1, 2 }, { 3, 4 } }, load(turns, "a.npz:q", { complex = true }):totable())
    assert_refused("has dtype '<c8'", turns)
  end)

  it("is refused with the cause", function()
    for cause, contents in pairs {
      ['no tensor "q"; the file holds k'] = bytes.zip { { "k.npy", K } },
      ['two arrays called "q"'] = bytes.zip { { "q.npy", Q }, { "q.npy", K } },
      ["no .npy file in it"] = bytes.zip { { "q.csv", "1,2" } },
      ["cut off, damaged"] = bytes.zip { { "q.npy", Q, size = 2 ^ 30 } },
      ['array "q": the file is cut off'] = bytes.zip { { "q.npy", Q:sub(1, -2) } },
      ["a zip archive with no"] = bytes.zip {}, -- "nothing" or "no .npy", by minizip's version
      ["it is no zip archive"] = Q,
    } do
      assert_refused(cause, contents)
    end
  end)

  it("never gives other values when a byte is changed or the end is lost", function()
    local refused = 0
    for at = 1, #both do
      local changed = both:sub(1, at - 1) .. string.char(255 - both:byte(at)) .. both:sub(at + 1)
      for _, contents in ipairs { changed, both:sub(1, at - 1) } do
        local ok, q = pcall(load, contents, "a.npz:q")
        if ok then
          assert.same({ 1, 2 }, q:totable())
        else
          assert.matches("rl.load: .*a.npz: ", q)
          refused = refused + 1
        end
      end
    end
    assert.is_true(refused > #both)
  end)
end)

describe("a file of torch.save", function()
  it("is answered with the command that converts it, its name quoted", function()
    local old = "\128\2\138\10\108\252\156\70\249\32\106\168\80\25."
    for _, contents in ipairs { bytes.zip { { "q/data.pkl", "\128\2" } }, old } do
      local ok, message = pcall(load, contents, "it's $(q).pt:q")
      assert.is_false(ok)
      assert.matches([[python %-c "[^"$`]+" '[^']+it'\''s $%(q%).pt' '.*.safetensors'$]], message)
    end
  end)
end)
