-- A client leaves. If it is a worker, any actor that it still holds moves on at once.
--   events: model_retry, for a call that it did not wait for
function transitions.leave()
  Workers.remove(CLIENT)
  Workers.take_revoked()
end
