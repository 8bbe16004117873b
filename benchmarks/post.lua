-- Has wrk send each request of a file in turn, and print its results as JSON.
local requests, sent = {}, 0

function init(args)
  local file = io.open(args[1], "rb")
  for length in file:lines() do
    requests[#requests + 1] = file:read(tonumber(length))
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests_per_second": %f, "median_ms": %f, "p99_ms": %f, "requests": %d, "refusals": %d, "failures": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
