-- Arguments: method, path with %s for the id, body file, id prefix, how many ids to draw from, and
-- the last id used. With 0 ids to draw from, each request takes the next.
local before, after, ids, last, only

function init(args)
  local file = assert(io.open(args[3], "rb"))
  local body = file:read("*a")
  local request = wrk.format(args[1], args[2], nil, #body > 0 and body or nil)
  local at = request:find("%s", 1, true)
  ids = tonumber(args[5])
  last = tonumber(args[6])
  if not at then
    only = request
    return
  end
  before = request:sub(1, at - 1) .. args[4]
  after = request:sub(at + 2)
  if ids == 1 then only = before .. "0" .. after end
end

function request()
  last = last + 1
  return only or before .. (ids == 0 and last or math.random(0, ids - 1)) .. after
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("result %d %d %d %d\n", summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
