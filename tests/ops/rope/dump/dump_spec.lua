local bytes = require "files.bytes"
local command = require "ropelab.ops.rope.explain.command"
local flags = require "ropelab.ops.rope.dump.flags"
local json = require "ropelab.base.json"
local rl = require "ropelab"
local support = require "support"
local validate = require "ropelab.base.validate"

-- Runs the command here. A word @NAME is that tensor, or that file.
local function explain(tensors, line, files)
  return support.with_folder(files or {}, function(folder)
    rl.save(folder .. "/io.safetensors", tensors)
    local args, said = {}, {}
    for word in ("@x @y " .. line):gmatch "%S+" do
      args[#args + 1] = word:gsub("^@(.*)", function(name)
        return folder .. (tensors[name] and "/io.safetensors:" or "/") .. name
      end)
    end
    local globals = getfenv(command.run)
    local real_print = globals.print
    globals.print = function(text)
      said[#said + 1] = text
    end
    local ok, result = pcall(command.run, args)
    globals.print = real_print
    return ok and { status = result, message = table.concat(said, "\n") } or result
  end)
end

local function assert_status(want, result)
  assert.equal(want, result.status, result.message)
end

-- Sizes that all differ, so that no two dimensions can be taken for each other.
local function draw(seed, options)
  math.randomseed(seed)
  local b, s = options.batch or math.random(2, 3), math.random(9, 14)
  local h, d = math.random(4, 7), 8 * math.random(2, 5)
  local rope = rl.rope { head_dim = d, pairing = options.pairing }
  local x = rl.randn({ b, s, h, d }, { seed = seed })
  local ids = options.ids and rl.randint({ b, s }, 0, 40, { seed = seed, dtype = "i64" }) or nil
  return {
    b = b,
    s = s,
    h = h,
    d = d,
    rope = rope,
    x = x,
    ids = ids,
    y = rope:forward(x, { positions = ids }),
  }
end

-- stylua: ignore
local FORMS = {
  bshd = function(t) return t end,
  bhsd = function(t) return t:transpose(2, 3) end,
  sbhd = function(t) return t:transpose(1, 2) end,
  hidden = function(t, c) return t:reshape { c.b, c.s, c.h * c.d } end,
  tokens = function(t, c) return t:reshape { c.b * c.s, c.h * c.d } end,
  thd = function(t, c) return t:reshape { c.b * c.s, c.h, c.d } end,
  padded = function(t) return t:unsqueeze(1) end,
}

describe("ropelab explain, on the tensors that people dump,", function()
  it("accepts X and Y in any two forms, and still fails a wrong Y", function()
    local seed, names = 0, validate.sorted_keys(FORMS)
    for _, x_form in ipairs(names) do
      for _, y_form in ipairs(names) do
        local as_x, as_y = FORMS[x_form], FORMS[y_form]
        seed = seed + 1
        local c = draw(#x_form * 100 + y_form:byte(2) + x_form:byte(2), { ids = true })
        local ids = ({ c.ids, c.ids:reshape { c.b * c.s }, c.ids:unsqueeze(2) })[seed % 3 + 1]
        local tensors = { x = as_x(c.x, c), y = as_y(c.y, c), p = ids }
        -- Flat positions fit sbhd tensors as if they were bshd, which is the default.
        local layout = x_form == "sbhd" and #ids.shape == 1 and " --layout sbhd" or ""
        local line = "--positions @p --head-dim " .. c.d .. layout
        local result = explain(tensors, line)
        assert.equal(0, result.status, x_form .. " " .. y_form .. ": " .. result.message)
        if seed % 6 == 0 then
          tensors.y = as_y(c.x, c)
          assert.not_equal(0, explain(tensors, line).status)
        end
      end
    end
  end)

  it("names the layout of a tensor with no batch, and then takes it", function()
    local c = draw(1, { batch = 1 })
    local function heads_first(t)
      return t:reshape({ c.s, c.h, c.d }):transpose(1, 2)
    end
    local tensors = { x = heads_first(c.x), y = heads_first(c.y) }
    assert.matches("cause: layout %(bhsd%)", explain(tensors, "").message)
    local result = explain(tensors, "--layout bhsd")
    assert_status(0, result)
    assert.matches("read as [heads, seq, head_dim]", result.message, 1, true)
  end)

  it("packs flat tokens, and says when head_dim may be wrong", function()
    local c = draw(2, { batch = 2 })
    local tensors = { x = FORMS.tokens(c.x, c), y = FORMS.tokens(c.y, c) }
    local bounds = ("--cu-seqlens 0,%d,%d"):format(c.s, 2 * c.s)
    assert_status(0, explain(tensors, bounds .. " --head-dim " .. c.d))
    assert.matches("give --head-dim", explain(tensors, bounds).message, 1, true)
  end)

  it("takes tables with dimensions of 1 anywhere, in any float dtype", function()
    for seed = 1, 3 do
      local c = draw(seed, { ids = seed > 1 })
      local rows, n = c.ids and 40 or c.s, c.d / 2
      local cos, sin = c.rope:tables(rows)
      local angles = rl.arange(rows):to({ dtype = "f64" }):unsqueeze(2) * c.rope:inv_freq()
      local placed = c.ids and " --positions @p" or ""
      local forms = { { 1, rows, n }, { 1, 1, rows, n }, { 1, rows, 1, n }, { rows, 1, n } }
      for _, shape in ipairs(forms) do
        local tensors = { x = c.x, y = c.y, p = c.ids, a = angles:reshape(shape) }
        tensors.c, tensors.s = cos:reshape(shape):to { dtype = "f64" }, sin:reshape(shape)
        tensors.cs = rl.cat { cos:reshape(shape), tensors.s }
        for _, line in ipairs { "--cos @c --sin @s", "--cos-sin @cs", "--freqs @a" } do
          assert_status(0, explain(tensors, line .. placed))
        end
      end
    end
  end)

  it("takes tables for each token, with room for the heads", function()
    local c = draw(4, { ids = true })
    local tensors = { x = FORMS.bhsd(c.x), y = FORMS.bhsd(c.y) }
    for name, rows in pairs { c = c.rope:tables(40), s = select(2, c.rope:tables(40)) } do
      tensors[name] =
        rows:index_select(1, c.ids:reshape { c.b * c.s }):reshape { c.b, 1, c.s, c.d / 2 }
    end
    assert_status(0, explain(tensors, "--cos @c --sin @s"))
  end)

  it("takes complex tables, their real views and rotation matrices", function()
    local c = draw(5, { pairing = "interleaved" })
    local cos, sin = c.rope:tables(c.s)
    cos, sin = cos:unsqueeze(3), sin:unsqueeze(3)
    local tensors = { x = c.x, y = c.y, view = rl.cat { cos, sin } }
    tensors.matrices = rl.cat({ cos, sin * -1, sin, cos }):reshape { 1, 1, c.s, c.d / 2, 2, 2 }
    local numbers = tensors.view:reshape({ c.s * c.d }):totable()
    local dict = bytes.npy_dict("<c8", ("(1, %d, 1, %d)"):format(c.s, c.d / 2))
    local files =
      { ["cis.npz"] = bytes.zip { { "f.npy", bytes.npy(dict, bytes.array("float", numbers)) } } }
    for _, name in ipairs { "view", "matrices", "cis.npz", "cis.npz:f" } do
      assert_status(0, explain(tensors, "--freqs @" .. name, files))
    end
    assert_status(1, explain(tensors, "--freqs @cis.npz --pairing half", files))
    assert_status(2, explain(tensors, "--cos @cis.npz --sin @cis.npz", files))
  end)

  it("takes positions whose axes come last", function()
    local x = rl.randn { 1, 10, 2, 16 }
    local ids = rl.randint({ 3, 10 }, 0, 50, { dtype = "i64" })
    local y = rl.rope({ head_dim = 16, sections = { 2, 3, 3 } }):forward(x, { positions = ids })
    for _, p in ipairs { ids, ids:transpose(1, 2), ids:transpose(1, 2):unsqueeze(1) } do
      assert_status(0, explain({ x = x, y = y, p = p }, "--sections 2,3,3 --positions @p"))
    end
  end)

  it("takes LongRoPE's length from the positions, unless it is given", function()
    local scaling = { type = "longrope", short_factor = { 1, 2 }, long_factor = { 3, 5 } }
    scaling.factor, scaling.original_max_position_embeddings = 4, 64
    local config = { model_type = "llama", head_dim = 4, rope_scaling = scaling }
    local files, x = { ["config.json"] = json.encode(config) }, rl.randn { 1, 8, 2, 4 }
    for offset = 55, 58 do
      local rope = rl.rope { head_dim = 4, scaling = scaling, seq_len = offset + 8 }
      local tensors = { x = x, y = rope:forward(x, { offset = offset }) }
      for _, plan in ipairs { "--model @.", "--scaling " .. json.encode(scaling) } do
        assert_status(0, explain(tensors, plan .. " --offset " .. offset, files))
      end
      local short = explain(tensors, "--model @. --seq-len 8 --offset " .. offset, files)
      assert_status(offset > 56 and 1 or 0, short)
    end
  end)
end)

describe("advice as flags", function()
  it("is words that read back as the same values", function()
    local changes = {
      { option = "rotary_dim", value = 64 },
      { option = "pairing", value = "interleaved" },
      { option = "sections", value = { 2, 3, 3 } },
      { option = "positions", value = { { -1, 0.5 }, { 2, 3 } } },
      { option = "scaling", value = { type = "linear", factor = 4 } },
      { option = "amplitude", value = false },
    }
    local words = support.execute { "sh", "-c", [[printf '%s\n' x y ]] .. flags.advice(changes) }
    local args = {}
    for word in words.stdout:gmatch "[^\n]+" do
      args[#args + 1] = word
    end
    local given = flags.parse(args)
    for _, change in ipairs(changes) do
      local kinds = flags.PLAN[change.option] and flags.PLAN or flags.CALL
      assert.same(change.value, flags.read(kinds, given)[change.option])
    end
  end)

  it("is left out where it would not fit a line", function()
    assert.is_nil(flags.advice { { option = "positions", value = rl.arange(1000) } })
  end)
end)
