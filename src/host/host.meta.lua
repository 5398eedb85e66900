---@meta ropelab.host
-- The types of the module that the C files in this folder define.
-- luacheck: no unused args

---@class ropelab.host
---@field version string
---@field executable string its absolute path
---@field ask_python? fun(request: string): string only where Python has loaded the host
local host = {}

---@return table<string, string> # the text of each embedded module, by name
function host.sources() end

---@param path string
---@return string? # the absolute path without links; nil if nothing is there
function host.real_path(path) end

---@param path string
---@return string[] # its names in any order, a folder's with a slash; none if it cannot be read
function host.list_folder(path) end

---@param path string
---@return string? stamp which every save changes; nil unless a regular file is there
---@return number age_s since it last changed
---@return integer bytes
function host.stamp(path) end

---@param descriptor integer
---@return boolean
function host.is_terminal(descriptor) end

---Sets what Ctrl-C calls, again and again until the next `on_interrupt`.
---@param handler? fun() with nil, Ctrl-C ends the process
function host.on_interrupt(handler) end

---@param prompt string
---@param complete fun(line: string): string, string? gives what Tab inserts, or a listing to show
---@return string|false|nil # nil at the end of input; false after Ctrl-C
function host.edit_line(prompt, complete) end

---@param line string
---@return boolean
function host.add_history(line) end

---@param path string
---@return boolean
function host.load_history(path) end

---@param path string
---@return boolean
function host.save_history(path) end

---Forgets that Ctrl-C was pressed, and keeps the handler.
function host.forget_interrupt() end

---@return number # on a monotonic clock
function host.seconds() end

---@param text string
---@return string # a hash of 16 hexadecimal digits
function host.fingerprint(text) end

---@param value any plain data; anything else counts by its type alone
---@param as_set? boolean a table's own keys do not count, so neither does a list's order
---@return string # a hash of 16 hexadecimal digits, alike in every process
function host.digest(value, as_set) end

---Opens and locks a file that grows at its end, creating it if need be.
---@param path? string without one, the file is in memory
---@return integer? descriptor
---@return string? problem
function host.log_open(path) end

---@param descriptor integer
---@param text string
---@param offset? integer where to write instead, over what is there
---@return boolean? ok
---@return string? problem
function host.log_append(descriptor, text, offset) end

---@param descriptor integer
---@param offset? integer how many bytes to skip
---@return string? text
---@return string? problem
function host.log_read(descriptor, offset) end

---@param descriptor integer
---@return integer
function host.log_size(descriptor) end

---@param descriptor integer
---@param path string
---@return boolean # whether the path still leads to that file
function host.log_is_at(descriptor, path) end

---@param descriptor integer
function host.log_close(descriptor) end

---@param descriptor integer
---@param bytes integer how many to keep
---@return boolean? ok
---@return string? problem
function host.log_cut(descriptor, bytes) end

---Forks. The new process, the worker, dies with this one.
---@param limit_s? number how long the worker may stay under `watch`
---@return boolean # true in the worker
function host.start_worker(limit_s) end

---Waits for the worker to end. If a signal such as SIGTERM ended it, that ends this process too.
---@return "exit"|"signal"|"timeout"|"interrupted"|"detached" ending
---@return integer|string|nil detail the exit status, or the signal in words
function host.await_worker() end

---Starts or stops the clock of the worker's time limit.
---@param on boolean
function host.watch(on) end

---In the worker, ends the time limit and the passing on of Ctrl-C for good.
function host.detach() end

---@param name string
---@param value? string nil removes it from the environment
function host.set_variable(name, value) end

---Replaces this process with a new program.
---@param args string[]
---@param executable string
---@return string # why it could not
function host.restart(args, executable) end

---Starts a program that dies with this process.
---@param args string[]
---@param executable string
---@param descriptor integer which it inherits
---@return integer id
function host.spawn(args, executable, descriptor) end

---@param id integer from `spawn`; not to be used again once this has given a value
---@return integer|string|nil # nil while it runs; else its exit status, or a signal in words
function host.reap(id) end

---@param id integer
---@param name "interrupt"|"terminate"|"kill"
function host.signal(id, name) end

---@param seconds number under 1; Ctrl-C cuts it short
function host.sleep(seconds) end

---Discards standard output and error, or brings them back.
---@param on boolean
---@return boolean # whether they were discarded before
function host.mute(on) end

---Ends the process with status 1, without its exit handlers.
function host.abandon() end

return host
