local merge = require("ropelab.base.tables").merge
local refuses = require "support.refuses"
local rl = require "ropelab"

local rope = rl.rope { head_dim = 8 }
local prologue = rl.prologue { rope = rope, norm = {} }

local function ones(shape, dtype)
  return rl.full(shape, 1, { dtype = dtype, device = "cpu" })
end

describe("a prologue", function()
  it("refuses a bad norm", function()
    for text, norm in pairs {
      ['did you mean "eps"'] = { esp = 1 },
      ["norm.type must be one of"] = { type = "l2" },
      ["norm.eps must be"] = { eps = -1 },
      ["norm.dim must be"] = { dim = 9 },
      ["each of norm.tensors must be"] = { tensors = { "o" } },
      ["norm.tensors is empty"] = { tensors = {} },
    } do
      refuses(text, function()
        rl.prologue { rope = rope, norm = norm }
      end)
    end
    refuses("rope must be a plan", function()
      rl.prologue { rope = { head_dim = 8 } }
    end)
  end)

  local q, k, pages = ones { 2, 3, 4, 8 }, ones { 2, 3, 2, 8 }, ones { 2, 4, 2, 8 }
  local slots = { 0, 1, 2, 3, 4, 5 }

  it("refuses a bad forward call by name, and writes nothing", function()
    local function cached(changes)
      return { cache = merge({ k = pages, slots = slots }, changes) }
    end
    for text, call in pairs {
      ['did you mean "q_weight"'] = { { q_wieght = q } },
      ["k must have head_dim (8)"] = { { k = ones { 2, 3, 2, 6 } } },
      ["k must have the dtype of q"] = { { k = k:to { dtype = "f16" } } },
      ["q and v must have the same tokens"] = {
        { v = ones { 2, 4, 2, 8 } },
        cached { v = pages:clone() },
      },
      ["q_weight must have shape [8], [4, 8] or [32]"] = { { q_weight = ones { 2, 8 } } },
      ["v_weight was given, but that tensor is not normed"] = { { v = k, v_weight = ones { 8 } } },
      ["v_bias needs an input v"] = { { v_bias = ones { 8 } } },
      ["v would be stored nowhere"] = { { v = k }, cached {} },
      ["q_out must have dtype f32, f16, bf16, f8e4m3 or f8e5m2"] = { {}, { q_dtype = "i8" } },
      ["q_dtype is f8e4m3, but in place it has dtype f32"] = {
        {},
        { q_dtype = "f8e4m3", inplace = true },
      },
      ["q_scale must be a positive"] = { {}, { q_scale = 0 } },
      ["q_scale must have one value, or shape [4]"] = { {}, { q_scale = ones { 3 } } },
      ["q_scale must have dtype f32"] = { {}, { q_scale = ones({ 1 }, "bf16") } },
      ["k goes to the cache alone; use cache.k_scale"] = { {}, merge(cached {}, { k_scale = 2 }) },
      ["k_cache must have shape [pages, 2, rows, 8]"] = { {}, cached { layout = "hnd" } },
      ["slots must have shape [2, 3] or [6]"] = { {}, cached { slots = { 0, 1 } } },
      ["slots must have dtype i32 or i64"] = { {}, cached { slots = ones { 6 } } },
      ["cache.slots must be a tensor"] = { {}, { cache = { k = pages } } },
      ['"mla" has only k'] = { {}, cached { layout = "mla" } },
      ["q_dtype: dtype must be one of"] = { {}, { q_dtype = "fp8" } },
      ["cache.v needs an input v"] = { {}, cached { v = pages:clone() } },
      ["v_cache overlaps k_cache"] = { { v = k }, cached { v = pages } },
      ["q_out overlaps k in memory"] = { { k = q:narrow(3, 1, 2) }, { inplace = true } },
      ["k_out overlaps v in memory"] = { { v = k }, { inplace = true, v_dtype = "f32" } },
      ["positions must have shape"] = { {}, { positions = { 1, 2 } } },
      ["takes only vector_bytes, block_size, overlap and threads"] = {
        {},
        { config = { stage_bytes = 1 } },
      },
    } do
      refuses(text, function()
        prologue:forward(merge({ q = q, k = k }, call[1]), call[2])
      end)
    end
    assert.same({ 1, 1, 1 }, { q:mean(), k:mean(), pages:mean() })
    refuses("inputs must be a table of tensors by name", function()
      prologue:forward { q, k }
    end)
  end)

  it("refuses a bad backward call", function()
    for text, call in pairs {
      ["gradients needs one of"] = { {} },
      ["a gradient for k, but no such input"] = { { k = k } },
      ["dq_out must have the shape of q"] = { { q = k } },
      ["must have the dtype of q"] = { { q = q:to { dtype = "bf16" } } },
      ["dq overlaps q in memory"] = { { q = q }, { inplace = true } },
      ["out has q_bias, of which this call gives no gradient"] = {
        { q = q },
        { out = { q_bias = ones { 8 } } },
      },
      ['"q_scale"'] = { { q = q }, { q_scale = 2 } },
    } do
      refuses(text, function()
        prologue:backward({ q = q }, call[1], call[2])
      end)
    end
  end)
end)
