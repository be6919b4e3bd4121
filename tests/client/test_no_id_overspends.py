"""No sequence of reordering, adding and dropping rows, restarts, clock changes or referees takes an id past its budget.

Who has paid is read from the referees' transcripts, and not from the ledger. Noise misnames a sender, which could
fail a test, less than once in 10,000 runs of this file.
"""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from support.live import ROLL_CALL, Hub, roll_call, senders

from fewbits import Fleet
from fewbits.client import hashes, ledger, party

PEOPLE, ANSWERS, STEPS, HOUR = 20, 2, 14, 3600
SPELLINGS = ["{}", " {}", "{}.0", "00{}"]


@pytest.fixture
async def hubs(tmp_path, monkeypatch):
    monkeypatch.setattr(party, "_IDLE_SECONDS", 0.01)
    started = []
    for name in "ab":
        (tmp_path / name).mkdir()
        started.append(await Hub(tmp_path / name).start())
    yield started
    for hub in started:
        await hub.stop()


async def history(hubs, folder, clock, seed, per, shards=1, **keys):
    """When each person answered.

    The clock is right, ahead, behind the latest time that it has shown, or unset. No device can tell a jump forward
    from a sleep, so an answer's time is the later of the real time and that latest one.
    """
    rng, answered = random.Random(seed), defaultdict(list)
    real, latest, heard = clock.now, 0, {}
    for step in range(STEPS):
        real += rng.choice([1, HOUR // 4, HOUR // 2])
        clock.now = rng.choice([real, real, real, real + HOUR, latest - rng.randrange(1, 3 * HOUR), 1000.0])
        latest = max(latest, clock.now)
        people = rng.sample(range(PEOPLE), rng.randrange(14, PEOPLE))
        table = {"id": [rng.choice(SPELLINGS).format(person) for person in people], "x": people}
        terms = {} if step else {"budget": ANSWERS * ROLL_CALL, "per": per}

        hub = rng.choice(hubs)
        heard[hub, await hub.analyst.open(roll_call(PEOPLE))] = Counter()
        for shard in range(1, shards + 1):
            state = folder / f"{seed} {shard}"
            await Fleet(hub.invite, state, table, id_column="id", shard=(shard, shards), **terms, **keys).run(once=True)
        for study in [study for owner, study in heard if owner is hub]:
            so_far = Counter(await senders(hub, study))
            for person in (so_far - heard[hub, study]).elements():
                answered[person].append(max(real, latest))
            heard[hub, study] = so_far
            if rng.random() < 0.7:  # Otherwise the next rows meet it still open.
                await hub.analyst.close(study)
                del heard[hub, study]
    return answered


def most_answers(answered, stretch):
    return max(sum(start <= time < start + stretch for time in times) for times in answered.values() for start in times)


@pytest.mark.parametrize(
    ("seed", "per", "keys"),
    [
        (0, None, {}),
        (1, None, {"shards": 2, "connections": 2}),
        (2, "1h", {}),
        (3, "1h", {"users": 10, "connections": 3}),
        (4, "1h", {"shards": 2, "users": 3}),
    ],
)
async def test_no_id_passes_its_budget(hubs, tmp_path, clock, seed, per, keys):
    answered = await history(hubs, tmp_path, clock, seed, per, **keys)
    assert most_answers(answered, HOUR if per else np.inf) == ANSWERS
    if per:
        assert most_answers(answered, np.inf) > ANSWERS, "the budget never renewed"
    else:
        assert sorted(map(len, answered.values())) == [ANSWERS] * PEOPLE


FAULTS = {
    "ids follow rows": (hashes.Ids, "hashes", lambda ids, _: np.arange(1, len(ids._texts) + 1, dtype=hashes.HASH)),
    "shards follow rows": (hashes.Ids, "shards", lambda ids, count: np.arange(len(ids._texts)) % count + 1),
    "spellings differ": (hashes, "id_text", str),
    "any clock is believed": (ledger, "date_charges", lambda _, now, asked=True: now),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_the_same_check_catches_a_faulty_ledger(hubs, tmp_path, clock, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    answered = await history(hubs, tmp_path, clock, 2, "1h", shards=1 + fault.startswith("shards"))
    assert most_answers(answered, HOUR) > ANSWERS
