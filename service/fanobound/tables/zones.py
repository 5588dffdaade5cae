"""Convert local times to UTC, with the same database that validates a time zone's name."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

_EPOCH, _MICROSECOND, _DAY = datetime(1970, 1, 1), timedelta(microseconds=1), 86_400 * 10**6


def to_utc(local: pa.Array, zone: str) -> pa.Array:
    """Return the naive times `local` in `zone` as UTC. Ambiguous and nonexistent times are null.

    Hour-ending timestamps repeat 02:00 where others repeat 01:00, and are detected by that.
    """
    micros = local.cast(pa.timestamp("us")).cast(pa.int64()).fill_null(0).to_numpy()
    rules = ZoneInfo(zone)

    def get_offsets(times: np.ndarray, fold: int = 0) -> np.ndarray:
        encoded = pa.array(times.clip(-700_000 * _DAY, 2_900_000 * _DAY)).dictionary_encode()
        datetimes = (_EPOCH + time * _MICROSECOND for time in encoded.dictionary.to_pylist())
        utc_offsets = [rules.utcoffset(naive.replace(fold=fold)) for naive in datetimes]
        return np.array(utc_offsets, "m8[us]").view(np.int64)[encoded.indices.to_numpy()]

    # Individual times are looked up only on the days around a transition.
    midnight, is_null = micros - micros % _DAY, local.is_null().to_numpy(False)
    offset = get_offsets(midnight - _DAY)
    is_near = (offset != get_offsets(midnight + 2 * _DAY)) & ~is_null
    near = micros[is_near]
    starting, ending = ([get_offsets(near - shift, fold) for fold in (0, 1)] for shift in (0, 1))
    # The first offset is the larger in a repeated hour, and the smaller in a skipped one.
    as_starts, as_ends = (np.sign(first - second) for first, second in (starting, ending))
    first, second = ending if as_starts.any() and as_ends.sum() > as_starts.sum() else starting
    offset[is_near], is_null[is_near] = first, first != second
    return pa.array(micros - offset, pa.timestamp("us", "UTC"), mask=is_null)
