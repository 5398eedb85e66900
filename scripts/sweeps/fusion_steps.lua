-- What each further step of fusion saves, on Qwen3-8B's heads: from eager operations to one kernel
-- for the norm, RoPE, FP8 and the cache. The steps between are built from the same kernels, and
-- `copy` is against the bytes that the last one moves.
local rl = require "ropelab"

local on_gpu = rl.default_device() ~= "cpu"
if not on_gpu then
  io.stderr:write "No GPU in use: the tokens are fewer, to suit a CPU.\n"
end

local rope = rl.rope { head_dim = 128, base = 1e6 }
local whole, unnormed = rl.prologue { rope = rope, norm = {} }, rl.prologue { rope = rope }
-- V never rotates, so a tensor that is passed as V gets one step alone.
local norm_alone = rl.prologue { rope = rope, norm = { tensors = { "v" } } }

---@param t table
---@param scratch table
local function norm(t, scratch)
  norm_alone:forward({ v = t.q, v_weight = t.q_weight }, { out = { v = scratch.q } })
  norm_alone:forward({ v = t.k, v_weight = t.k_weight }, { out = { v = scratch.k } })
end

---@param t table
---@param scratch table
local function store(t, scratch)
  unnormed:forward({ v = scratch.q }, { out = { v = t.q_out }, v_scale = t.q_scale })
  for name, rows in pairs { k_cache = scratch.k, v_cache = t.v } do
    unnormed:forward(
      { v = rows },
      { cache = { v = t[name], v_scale = t[name .. "_scale"], slots = t.slots } }
    )
  end
end

---@param name string
---@param run fun(t: table, p: ropelab.PrologueProblem, scratch: table)
local function register(name, run)
  whole:register(name, {
    run = run,
    arithmetic = "dtype", -- each kernel rounds what it hands on
    supports = function(p)
      return p.cache == "nhd" and not p.backward
    end,
    prepare = function(p)
      return { q = p.tensors.q:clone(), k = p.tensors.k:clone() }
    end,
  })
end

register("6 kernels", function(t, p, scratch)
  norm(t, scratch)
  rope:forward({ scratch.q, scratch.k }, { positions = p.places.positions, inplace = true })
  store(t, scratch)
end)

register("norm+rope", function(t, p, scratch)
  local inputs = { q = t.q, k = t.k, q_weight = t.q_weight, k_weight = t.k_weight }
  whole:forward(inputs, { positions = p.places.positions, out = scratch })
  store(t, scratch)
end)

register("rope+store", function(t, p, scratch)
  norm(t, scratch)
  local cache = {
    k = t.k_cache,
    v = t.v_cache,
    slots = t.slots,
    k_scale = t.k_cache_scale,
    v_scale = t.v_cache_scale,
  }
  unnormed:forward(
    { q = scratch.q, k = scratch.k, v = t.v },
    { positions = p.places.positions, out = { q = t.q_out }, q_scale = t.q_scale, cache = cache }
  )
end)

local results = rl.sweep {
  name = "steps of fusion",
  defaults = {
    heads = 32,
    kv_heads = 8,
    memory = "qkv",
    positions = "ids",
    cache = "nhd",
    cache_dtype = "f8e4m3",
    q_dtype = "f8e4m3",
  },
  vary = { seq = on_gpu and { 1, 256, 8192 } or { 1, 16 } },
  case = rl.prologue_case {
    prologue = whole,
    impls = { "unfused", "6 kernels", "norm+rope", "rope+store", "fused" },
  },
  budget_us = 30000,
}
results:print()
