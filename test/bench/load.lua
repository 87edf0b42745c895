-- Arguments: method, path with %s for the id, body file, id prefix, and how many ids to draw from.
-- With 0 ids, each request has a new one.
local before, after, ids, sent, only

function init(args)
  local file = assert(io.open(args[3], "rb"))
  local body = file:read("*a")
  local request = wrk.format(args[1], args[2], nil, #body > 0 and body or nil)
  local at = request:find("%s", 1, true)
  ids, sent = tonumber(args[5]), 0
  if not at then
    only = request
    return
  end
  before, after = request:sub(1, at - 1) .. args[4], request:sub(at + 2)
  if ids == 1 then only = before .. "0" .. after end
end

function request()
  sent = sent + 1
  return only or before .. (ids == 0 and sent or math.random(0, ids - 1)) .. after
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("result %f %d %d\n", summary.requests / summary.duration * 1e6, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
