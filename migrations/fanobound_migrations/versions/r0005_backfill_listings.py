"""Backfill the listings, model histories, verdict labels and fingerprints of 0.1.0's jobs.

The formats are copied here, so that later changes to the service cannot alter this revision.
"""

import hashlib
import json
from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Backfill every job that has no listing, one at a time, since a result can be huge."""
    connection = op.get_bind()
    unlisted = sa.text("SELECT id FROM jobs WHERE NOT EXISTS (SELECT 1 FROM listings WHERE job=id)")
    for job_id in connection.scalars(unlisted).all():
        job = connection.execute(sa.text("SELECT * FROM jobs WHERE id = :id"), {"id": job_id}).one()
        request = json.loads(job.request)
        if job.idempotency_key:
            # 0.1.0 hashed the request without sorting its keys.
            update = sa.text("UPDATE jobs SET fingerprint = :fingerprint WHERE id = :id")
            fingerprint = _compute_digest(job.kind, json.dumps(request, sort_keys=True))
            connection.execute(update, {"id": job_id, "fingerprint": fingerprint})
        verdicts: dict[str, Counter] = {m["name"]: Counter() for m in request.get("models", [])}
        if job.kind == "audit" and job.result:
            verdicts = _insert_histories(job_id, json.loads(job.result)["horizons"]) or verdicts
        models = [{"name": name, "verdicts": counts} for name, counts in verdicts.items()]
        _insert_row("listings", job=job_id, models=json.dumps(models), **_truncate_request(request))


def _insert_histories(job_id: str, entries: list[dict[str, Any]]) -> dict[str, Counter]:
    """Insert an audit's model histories and verdict labels. Return the verdict counts by model."""
    histories = defaultdict(list)
    for entry in entries:
        for model in entry["models"]:
            row = {key: entry.get(key) for key in ("horizon", "event")}
            row |= {key: model.get(key) for key in ("verdict", "error", "excess", "skill")}
            row["minimum_error"] = entry["observed"]["minimum_error"]
            row["still_learning"] = entry["observed"].get("still_learning", False)
            row["warning"] = entry["observed"].get("warning")
            row |= {k: model[k] for k in ("headroom", "next_step", "degradation") if k in model}
            histories[model["name"]].append(row)
    for name, rows in histories.items():
        label = _compute_digest("model", name)
        _insert_row("model_histories", job=job_id, model=label, horizons=json.dumps(rows))
    verdicts = {name: Counter(row["verdict"] for row in rows) for name, rows in histories.items()}
    for text in {f"{v}:{n}" for name in verdicts for v in verdicts[name] for n in (name, "")}:
        _insert_row("labels", job=job_id, label=_compute_digest("verdict", text))
    return verdicts


def _truncate_request(request: dict[str, Any]) -> dict[str, str]:
    """Return a listing's `request` and `left_out`, removing the longest fields down to 8 kB."""
    sizes = {k: len(json.dumps(v)) for k, v in request.items() if k not in ("dataset", "tags")}
    left_out = []
    while sum(sizes.values()) > 8000:
        left_out.append(longest := max(sizes, key=sizes.__getitem__))
        del sizes[longest], request[longest]
    return {"request": json.dumps(request), "left_out": json.dumps(left_out)}


def _insert_row(table: str, **values: str) -> None:
    op.execute(sa.table(table, *map(sa.column, values)).insert().values(values))


def _compute_digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()
