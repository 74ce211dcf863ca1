-- Events go on the run's stream in the same step as the change they describe. The id is SEQ-0.

do
  local SUMMARY_CHARACTERS = 200
  local timestamp, is_listed = nil, {}

  -- Scripts have no os.date, so this counts out the calendar, with years that begin in March.
  local function iso_8601(ms)
    local floor = math.floor
    local days, in_day = floor(ms / 86400000) + 719468, ms % 86400000
    local era, in_era = floor(days / 146097), days % 146097
    local year = floor((in_era - floor(in_era / 1460) + floor(in_era / 36524)
      - floor(in_era / 146096)) / 365)
    local in_year = in_era - (365 * year + floor(year / 4) - floor(year / 100))
    local month = floor((5 * in_year + 2) / 153)
    return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%03dZ',
      era * 400 + year + (month >= 10 and 1 or 0), (month + 2) % 12 + 1,
      in_year - floor((153 * month + 2) / 5) + 1,
      floor(in_day / 3600000), floor(in_day / 60000) % 60, floor(in_day / 1000) % 60, ms % 1000)
  end

  function Events.timestamp()
    timestamp = timestamp or iso_8601(NOW)
    return timestamp
  end

  function Events.summary(text)
    if #text <= SUMMARY_CHARACTERS then return text end
    local stop = 0
    for _ = 1, SUMMARY_CHARACTERS - 1 do
      stop = select(2, string.find(text, '^.[\128-\191]*', stop + 1))
      if stop == #text then return text end
    end
    return string.sub(text, 1, stop) .. '…'
  end

  function Events.emit(actor, kind, fields, raw)
    local run = Run.of(actor)
    if not is_listed[run] then -- once in a batch is enough
      call('SADD', 'agentd:unmirrored', run.id)
      is_listed[run] = true
    end
    run.seq, run.active_at = run.seq + 1, NOW
    local head = string.format(
      '{"seq":%d,"timestamp":"%s","run_id":"%s","type":"%s","actor_id":"%s"',
      run.seq, Events.timestamp(), run.id, kind, actor.id)
    local rest = string.sub(object(fields, raw), 2)
    call('XADD', key(run, 'events'), digits(run.seq) .. '-0',
      'event', head .. (rest == '}' and '' or ',') .. rest)
  end
end
