-- The built-in operators. The layers above learn of them from this list alone.

---@class ropelab.Benchmark
---@field run fun()
---@field model fun(path: string, layer_type?: string, tower?: string): ropelab.Results

---@class ropelab.Builtin
---@field title string
---@field api table<string, function> joins the public API
---@field impls fun(): string[] the names of its implementations
---@field commands ropelab.Command[]
---@field assertions table<string, ropelab.Assertion> for busted
---@field benchmark ropelab.Benchmark

---@type ropelab.Builtin[]
return {
  (require "ropelab.ops.rope"),
}
