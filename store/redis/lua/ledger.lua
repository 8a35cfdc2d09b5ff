-- The ledger. A list of tallies is a string of labels, each followed by its sums.
--
-- An hour has one list. A user's month has a short row for the day, plan and model of the latest
-- call, and a list of all the rest, so that most calls rewrite few bytes.

-- Calls and estimates, then pairs for tokens, output tokens and cost.
local SUMS, SUMS_SIZE = '<i6i6i5i4i5i4i5i4', 39
-- Where sums stop growing, in billions: nearly the most that five bytes hold.
local MOST = 5e11
local NO_SUMS = ('\0'):rep(SUMS_SIZE)
-- The month's cost so far, which serves only to rank the user, and the latest tally.
local LATEST = '<dHc0c39'

local sumsOf = once(function(text)
  return { read(SUMS, text) }
end)

local function addSums(text, added, sign)
  local calls, estimates, tokensHigh, tokensLow, outputHigh, outputLow, costHigh, costLow = read(SUMS, text)
  tokensLow, outputLow, costLow = tokensLow + sign * added[4], outputLow + sign * added[6], costLow + sign * added[8]
  if sign < 0 or tokensLow >= BILLION or outputLow >= BILLION or costLow >= BILLION then
    tokensHigh, tokensLow = carry(tokensHigh, tokensLow)
    outputHigh, outputLow = carry(outputHigh, outputLow)
    costHigh, costLow = carry(costHigh, costLow)
  end
  tokensHigh, outputHigh, costHigh = tokensHigh + sign * added[3], outputHigh + sign * added[5], costHigh + sign * added[7]
  if tokensHigh > MOST or costHigh > MOST then
    tokensHigh, outputHigh, costHigh = min(tokensHigh, MOST), min(outputHigh, MOST), min(costHigh, MOST)
  end
  return pack(SUMS, calls + sign * added[1], estimates + sign * added[2], tokensHigh, tokensLow, outputHigh, outputLow, costHigh, costLow)
end

local function costOf(sums)
  return sums[7] * BILLION + sums[8]
end

-- amountsOf gives what a call adds to the counters of each unit.
local function amountsOf(sums)
  return { 1, costOf(sums), sums[3] * BILLION + sums[4], 0 }
end

local function addToList(rows, field, label, sums, times)
  local list, at = get(rows, field) or '', 1
  while at <= #list do
    local listed, sumsAt = read('<Hc0', list, at)
    at = sumsAt + SUMS_SIZE
    if listed == label then
      rows.changed[field] = list:sub(1, sumsAt - 1) .. addSums(list:sub(sumsAt, at - 1), sums, times) .. list:sub(at)
      return
    end
  end
  rows.changed[field] = list .. pack('<Hc0', #label, label) .. addSums(NO_SUMS, sums, times)
end

-- An entry is where a call goes in the ledger: its month, its hour, and a label of its day, plan and model.
local entryOf = once(function(text)
  return { month = text:sub(1, 4), hour = text:sub(5, 8), label = text:sub(9) }
end)

-- What this batch adds to each entry's hour.
local hourly = {}

local function addToHour(entry, sums, sign)
  hourly[entry] = addSums(hourly[entry] or NO_SUMS, sums, sign)
end

local function saveHours()
  for entry, sums in next, hourly do
    addToList(hours, entry.hour, entry.label, sumsOf(sums), 1)
  end
end

local function addToUser(owner, entry, sums, sign)
  local field = entry.month .. owner
  local row = get(months, field)
  local before, label, latest = 0, entry.label, NO_SUMS
  if row then
    before, label, latest = read(LATEST, row)
  else
    users.changed[field] = BY_NAME
  end
  if label ~= entry.label then
    addToList(months, field .. '+', label, sumsOf(latest), 1)
    label, latest = entry.label, NO_SUMS
  end
  local after = before + sign * costOf(sums)
  if after < 0 then
    after = 0
  end
  months.changed[field] = pack(LATEST, after, #label, label, addSums(latest, sums, sign))
  if after ~= before or not row then
    if row then
      spenders.changed[pack('>c0dc0', entry.month, before, owner)] = false
    end
    spenders.changed[pack('>c0dc0', entry.month, after, owner)] = BY_NAME
  end
end

local function tally(owner, entry, sums, sign)
  addToHour(entry, sums, sign)
  addToUser(owner, entry, sums, sign)
end
