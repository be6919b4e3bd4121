"""Independence tests: are a device's two categories related?

It is nearest to Acharya, Canonne, Freitag and Tyagi (2019). The XOR questions, and the tests through noise, were
designed for this project. The baseline is the chi-square test of independence, conditional on the margins.

Each category is hashed by itself, so independent categories give independent cells. A public coin draws a few
pairs of random partitions. Without one, every parity check of the first meets every check of the second, so
that no dependence is invisible. `design.py` takes whichever form predicts the least distance:

- A table of cells, which `tables.py` tests. That suits a large epsilon, or none.
- Two bits, which `signs.py` tests. That suits a moderate epsilon.
- One bit: some devices send the first bit, some the second, and half their XOR. That suits a small epsilon.

The question is about the listed categories. Two columns often go missing together, which would pass for dependence, so
a pair with `(other)` in either place is kept out of the cells.
"""

from functools import partial

from fewbits.protocols.base.arrays import tally
from fewbits.protocols.channels.encoder import Encoder
from fewbits.protocols.channels.pair_hash import PairHash
from fewbits.protocols.kit import Channel, Pairs, Protocol, Resolved, Sample, UnsuitedError, baseline, declare
from fewbits.protocols.planning.detectable import predicted_for
from fewbits.protocols.rounds import Answer, Coins, Round, Rounds
from fewbits.protocols.stats import contingency
from fewbits.protocols.stats.sources import TEST_WITHOUT_TRUST
from fewbits.protocols.task import Forecast
from fewbits.protocols.tasks.independence_test import signs, tables
from fewbits.protocols.tasks.independence_test.design import (
    ANY,
    MOST_HASHED_CELLS,
    USUAL,
    Design,
    Leans,
    best_design,
    distance,
    sizes_of,
)
from fewbits.protocols.tasks.independence_test.views import Views

_MOST_CENTRAL_CELLS = 1 << 16
_LEAST_PVALUE = 1e-9  # A chi-square's tail says nothing exact beyond this.


def send_both(study: Resolved, coins: Coins) -> Rounds:
    assert isinstance(study.space, Pairs)
    sizes = study.space.first.size, study.space.second.size
    return _ask(study, PairHash(*sizes, *sizes)) if min(sizes_of(study)) > 1 else private_coin(study, coins)


def private_coin(study: Resolved, coins: Coins) -> Rounds:
    return _ask(study, best_design(study, public=False).encoder(study, 0))


def public_coin(study: Resolved, coins: Coins) -> Rounds:
    return _ask(study, best_design(study, public=True).encoder(study, coins.seed()))


def _design(study: Resolved, protocol: str) -> Design:
    sizes = sizes_of(study)
    if protocol == "central" and min(sizes) > 1:
        return Design(sizes)
    return best_design(study, public=protocol == "public-coin")


def _ask(study: Resolved, encoder: Encoder) -> Rounds:
    messages = yield Round(Channel.of(encoder, study.epsilon), accepts_stored_channel=True)
    assert isinstance(study.space, Pairs)
    if min(sizes_of(study)) == 1:
        return Answer(pvalue=1.0, notes=("A column with one category is independent of any other.",))
    views, design = Views.of(messages, study.space), Design.of(messages.channel.encoder)
    if views.keep == 1:  # With no noise, a row and a column for (other) cost nothing.
        design = design._replace(shape=views.shape)
    exact = views.keep == 1 and views.whole_cells and views.tables.size <= MOST_HASHED_CELLS
    test = signs if views.shape == (2, 2) and not exact else tables
    # Where a missing pair can give any message, it hides the signal as well as shrinking it.
    worth = views.listed_share ** (1 if views.keep == 1 and views.whole_cells else 2)
    return Answer(
        pvalue=max(test.pvalue(views, study.alpha, messages.rng), _LEAST_PVALUE),
        detectable=predicted_for(partial(distance, design=design, leans=ANY), study, worth * len(messages)),
        notes=(_what_was_tested(views),) if study.other else (),
    )


def _what_was_tested(views: Views) -> str:
    if not views.listed:
        return (
            "Missing and unlisted values are tested too: columns that tend to be missing together count as dependent."
        )
    return (
        f"The test is of the devices that hold a listed value in both columns: about {views.listed_share:.0%} of all."
    )


def _predict(protocol: str, leans: Leans, study: Resolved) -> float:
    return distance(study, _design(study, protocol), leans)


def on_pilot(pilot: Sample) -> Forecast:
    """No sign of a column with K shares p can lean more than K sum(p^2) - 1."""
    sizes = sizes_of(pilot.study)
    listed = pilot.values[(pilot.values < sizes).all(axis=1)]
    shares = (tally(column, size) / max(len(listed), 1) for column, size in zip(listed.T, sizes, strict=True))
    first, second = (max(len(share) * float(share @ share) - 1, 0) for share in shares)
    worth = (len(listed) / len(pilot.values)) ** 2

    def predict(protocol: Protocol, study: Resolved) -> float:
        protocol.predict(study)  # It raises for a study that the protocol cannot run.
        answering = study.with_users(max(int(worth * study.users), 1))
        return distance(answering, _design(study, protocol.name), (first, second))

    return lambda study, protocol: partial(predict, protocol) if protocol.name in _NAMES else protocol.predict_worst


def _require_small_table(study: Resolved) -> None:
    assert isinstance(study.space, Pairs)
    if study.space.first.size * study.space.second.size > _MOST_CENTRAL_CELLS:
        raise UnsuitedError(f"its table has at most {_MOST_CENTRAL_CELLS:,} cells; merge categories, or give bits")


CENTRAL = baseline(
    model="private",
    summary="The baseline: each device sends both categories in the clear.",
    error=partial(_predict, "central", ANY),
    rounds=send_both,
    requires=(_require_small_table, *contingency.REQUIRES),
)
PRIVATE_COIN = declare(
    name="private-coin",
    model="private",
    summary="Each device sends fixed parity checks of its two categories.",
    error=partial(_predict, "private-coin", USUAL),
    worst_error=partial(_predict, "private-coin", ANY),
    rounds=private_coin,
    requires=contingency.REQUIRES,
    source=f"nearest to {TEST_WITHOUT_TRUST}",
)
PUBLIC_COIN = declare(
    name="public-coin",
    model="public",
    summary="Each device sends its cells in a random partition of each column.",
    error=partial(_predict, "public-coin", USUAL),
    worst_error=partial(_predict, "public-coin", ANY),
    rounds=public_coin,
    requires=contingency.REQUIRES,
    source=f"nearest to {TEST_WITHOUT_TRUST}",
)
_NAMES = CENTRAL.name, PRIVATE_COIN.name, PUBLIC_COIN.name
