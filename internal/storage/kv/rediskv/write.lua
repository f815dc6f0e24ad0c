-- Applies one kv.Write to KEYS[1]. There is no shebang, so Redis checks maxmemory only at the first
-- write command: a full server refuses a call that sets fields as a whole, and accepts deletions.
--
-- ARGV: the expected token of the first field or '', the TTL in ms or '', a header, then field names and values.
-- In the packed form (see pack.go) the first two fields are a digest and a pack, which has every change's guard.
-- Header: form (1 byte), has deletions (1), MaxFields (4), change count (4); then for each change:
-- always (1), expected token (8), field count (4).
-- Reply: '+', and the index of each change that was not applied (4 bytes each).
local call, ARGV, key, sub, unpack = redis.call, ARGV, KEYS[1], string.sub, unpack

-- The usual write has one guard: a series' hot field, or a pack's digest.
if ARGV[1] ~= '' then
  local guard = call('HGET', key, ARGV[4])
  if guard and sub(guard, 1, 8) == ARGV[1] then
    call('HSET', key, unpack(ARGV, 4))
    if ARGV[2] ~= '' then
      call('PEXPIRE', key, ARGV[2])
      -- Release 0.1.0 skips its token checks while this field is unchanged. A pod's first write of a series has a TTL.
      call('HDEL', key, '~revision')
    end
    return '+'
  end
end

local ABSENT, SEAL, PACK_COUNT, POINTER_SUFFIX = '\0\0\0\0\0\0\0\0', '~sealed', '~packs', '\255\0\0\0\0'
local PLAIN, PACK_IF_PLAIN = 0, 2
local STRIDE = 2000 -- unpack fails near 8,000 values
local header, decode, min = ARGV[3], struct.unpack, math.min
local form, hasDeletions, maxFields, changeCount, offset = decode('<BBI4I4', header)

local function getToken(value)
  return value and #value >= 8 and sub(value, 1, 8) or ABSENT
end

local function setFields(list, first, last)
  for from = first, last, STRIDE do call('HSET', key, unpack(list, from, min(last, from + STRIDE - 1))) end
end

-- fields is all names and values in order. By change: the guard's name, its expected token or false, and its index in fields.
local fields, guards, expectedTokens, starts = form == PLAIN and ARGV or {}, {}, {}, {}
local last, argument, packOffset = form == PLAIN and 3 or 0, 8, 1
for c = 1, changeCount do
  local always, expected, fieldCount
  always, expected, fieldCount, offset = decode('<Bc8I4', header, offset)
  expectedTokens[c], starts[c] = always == 0 and expected, last + 1
  if form ~= PLAIN then
    fields[last + 1], fields[last + 2], packOffset = decode('<I2c0I2c0', ARGV[7], packOffset)
    for i = 3, 2 * fieldCount do fields[last + i], argument = ARGV[argument], argument + 1 end
  end
  guards[c], last = fields[last + 1], last + 2 * fieldCount
end
starts[changeCount + 1] = last + 1

-- stored[c + 2] is the guard of change c.
local stored = call('HMGET', key, '~revision', PACK_COUNT, unpack(guards, 1, min(changeCount, STRIDE)))
for c = STRIDE + 1, changeCount do stored[c + 2] = call('HGET', key, guards[c]) end

-- A pack that holds a field of this write is dissolved into plain fields.
local packCount, unpacked, wasPacked = tonumber(stored[2]) or 0, {}, false
local function dissolvePack(value)
  local id = value and #value == 13 and sub(value, 9) == POINTER_SUFFIX and sub(value, 1, 8)
  local pack = id and call('HGET', key, '~p' .. id)
  if not pack then return end
  local list, index = {}, 1
  while index <= #pack do
    local isValid, name, content, nextIndex = pcall(decode, '<I2c0I2c0', pack, index)
    if not isValid then break end
    list[#list + 1], list[#list + 2], unpacked[name], index = name, content, content, nextIndex
  end
  if hasDeletions == 0 then setFields(list, 1, #list) end -- a full server refuses this
  call('HDEL', key, '~p' .. id, '~d' .. id)
  if hasDeletions == 1 then setFields(list, 1, #list) end
  packCount, wasPacked = packCount - 1, true
end
for c = 1, packCount > 0 and changeCount or 0 do
  if not unpacked[guards[c]] then dissolvePack(stored[c + 2]) end
  stored[c + 2] = unpacked[guards[c]] or stored[c + 2]
  for i = starts[c] + 2, starts[c + 1] - 1, 2 do
    if call('HSTRLEN', key, fields[i]) == 13 then dissolvePack(call('HGET', key, fields[i])) end
  end
end
if wasPacked and packCount > 0 then
  call('HSET', key, PACK_COUNT, packCount)
elseif wasPacked then
  call('HDEL', key, PACK_COUNT)
end

local capacity = math.huge
if maxFields > 0 then
  local packFields = packCount > 0 and 2 * packCount + 1 or 0
  capacity = call('HEXISTS', key, SEAL) == 1 and 0 or maxFields - call('HLEN', key) + packFields
end

local function storeFields(first, last)
  if hasDeletions == 0 then return setFields(fields, first, last) end
  for i = first, last, 2 do
    if fields[i + 1] == '' then call('HDEL', key, fields[i]) else call('HSET', key, fields[i], fields[i + 1]) end
  end
end

-- Consecutive changes that pass are stored by one command, from the change at runStart.
local rejected, runStart = {}, 1
for c = 1, changeCount do
  local expected, actual = expectedTokens[c], getToken(stored[c + 2])
  local passes = not expected or actual == expected
  if passes and expected == ABSENT then
    passes, capacity = capacity > 0, capacity - (starts[c + 1] - starts[c]) / 2
    if not passes then call('HSET', key, SEAL, '1') end
  end
  if not passes then
    storeFields(starts[runStart], starts[c] - 1)
    runStart = c + 1
    -- A guard that already has its new token was written by this call, whose reply was lost.
    if actual == ABSENT or actual ~= getToken(fields[starts[c] + 1]) then
      rejected[#rejected + 1] = struct.pack('<I4', c - 1)
    end
  end
end
if form == PACK_IF_PLAIN and runStart == 1 and not wasPacked then
  local pointer = sub(ARGV[6], 3) .. POINTER_SUFFIX
  for c = 1, changeCount do fields[starts[c] + 1] = pointer end
  call('HSET', key, PACK_COUNT, packCount + 1, unpack(ARGV, 4, 7))
end
storeFields(starts[runStart], last)
if stored[1] then call('HDEL', key, '~revision') end
if #rejected < changeCount and ARGV[2] ~= '' then call('PEXPIRE', key, ARGV[2]) end
return '+' .. table.concat(rejected)
