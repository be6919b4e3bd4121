"""A slice of benchmarks/live_surveys.py: real ledgers through weeks of a survey, and a referee that does not grow."""

import gc
from collections import Counter

import numpy as np

import fewbits
from benchmarks.live_surveys import BUDGET, DAY, live_through, people, stored, survey
from fewbits.protocols.survey import alerts, resolved


async def test_no_device_passes_the_budget_or_refuses_and_every_answer_is_counted(tmp_path):
    audit = await live_through(tmp_path, days=26, per_days=4, lone_devices=2)
    assert BUDGET / 2 < audit.most <= BUDGET and audit.answered > 1000 and audit.refused == audit.uncounted == 0


async def test_a_rota_with_no_room_for_late_answers_would_be_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(resolved, "cycle_for", lambda per, every: per // every)
    audit = await live_through(tmp_path, days=9, per_days=4, lone_devices=0)
    assert audit.most > BUDGET and audit.refused


async def test_the_referee_holds_no_more_objects_after_more_periods(dated, monkeypatch):
    async def after(periods):
        for _ in range(periods):
            dated.clock.now += DAY
            await gateway.run(drain=True)
            await dated.analyst.history("app", last=1)
        gc.collect()
        kinds = Counter(type(each) for each in gc.get_objects())
        return {kind: count for kind, count in kinds.items() if str(kind.__module__).startswith("fewbits.")}

    monkeypatch.setattr(alerts, "MEMORY", 3)
    gateway = fewbits.Fleet(dated.invite, dated.folder / "gateway", people(np.random.default_rng(0), 300), budget=1e6)
    await dated.analyst.open(survey(1))
    before, first = await after(5), stored(dated.state)
    later = await after(15)
    assert not {kind for kind, count in later.items() if count > before.get(kind, 0) + 10}
    file, results, _, studies = np.subtract(stored(dated.state), first)
    assert file <= 2 * results + 8192 and studies == 0
