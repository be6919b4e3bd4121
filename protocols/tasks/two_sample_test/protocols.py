"""Two-sample tests: do two groups of devices hold the same distribution?

This is closeness testing by permutation, nearest to Mun, Kwak and Kim (2024). They permute reports made with Laplace
noise or RAPPOR; ours tests messages of a few bits, slot by slot. The baseline is a chi-square test of homogeneity.

A device's group is public, and both groups use the same channel. Under the null, the messages of one slot
are therefore alike whatever their group, so the table of group by symbol can be tested exactly.

A public coin deals the categories into a few random partitions. Without one, the linear hash measures every
Walsh coefficient of the difference equally, so that no difference is invisible.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, crosstab, tally
from fewbits.protocols.base.text import counted
from fewbits.protocols.channels.encoder import Encoder, Identity
from fewbits.protocols.channels.linear_hash import LinearHash, degree_for
from fewbits.protocols.channels.partition import MAX_ENTRIES, Partition
from fewbits.protocols.kit import Channel, RandomisedResponse, Resolved, baseline, declare
from fewbits.protocols.planning.detectable import predicted_for
from fewbits.protocols.rounds import Answer, Coins, Messages, Round, Rounds
from fewbits.protocols.spaces.categories import NO_GROUP
from fewbits.protocols.stats import contingency
from fewbits.protocols.stats.alphabets import most_symbols
from fewbits.protocols.stats.power import needed_signal
from fewbits.protocols.stats.walsh import sum_by_coefficient

_MOST_CELLS = 1 << 14  # Every simulated table has slots * symbols columns, so a hash stays small where it can.
_SOURCE = "nearest to Mun, Kwak and Kim (2024), Minimax optimal two-sample testing under local differential privacy"


def public_coin(study: Resolved, coins: Coins) -> Rounds:
    _, symbols = _plan(study, _through_partitions)
    if symbols == study.size:
        return send_category(study, coins)
    return _compare(study, Partition(study.size, symbols, _partitions(study, symbols), coins.seed()))


def private_coin(study: Resolved, coins: Coins) -> Rounds:
    _, symbols = _plan(study, _through_hash)
    if symbols == study.size:
        return send_category(study, coins)
    return _compare(study, LinearHash.spread(study.size, degree_for(symbols)))


def send_category(study: Resolved, coins: Coins) -> Rounds:
    return _compare(study, Identity(study.size))


def _compare(study: Resolved, asked: Encoder) -> Rounds:
    messages = yield Round(Channel.of(asked, study.epsilon), accepts_stored_channel=True)
    assert messages.groups is not None
    codes, labels = messages.groups.values, messages.groups.labels or ()
    sizes = tally(codes, len(labels))
    notes: tuple[str, ...] = ()
    if study.missing_take_part and NO_GROUP in labels and (left_out := sizes[labels.index(NO_GROUP)]):
        notes = (f"The test leaves out {counted(left_out, 'device')} with no group.",)
        sizes[labels.index(NO_GROUP)] = 0
    present = np.count_nonzero(sizes)
    if present < 2:
        notes += ("Fewer than two groups answered, so there was nothing to compare.",)
        return Answer(pvalue=1.0, detectable=math.inf, notes=notes)
    largest = np.argsort(-sizes, kind="stable")[:2]
    if present > 2:
        first, second = (labels[code] for code in largest)
        notes += (f"{present:,} groups answered. The test compares the two largest, {first!r} and {second!r}.",)
    tables, encoder = _tables(messages, codes, *largest.tolist()), messages.channel.encoder
    terms = _walsh_terms(encoder) if isinstance(encoder, LinearHash) else None
    return Answer(
        pvalue=contingency.pvalue(tables, study.alpha, messages.rng, terms),
        detectable=predicted_for(partial(_through, encoder), study, worth_in_equal_groups(sizes[largest])),
        notes=notes,
    )


def worth_in_equal_groups(sizes: Array) -> float:
    """How many devices, in two equal groups, would do as well as two groups of these sizes."""
    return float(4 * sizes.prod(dtype=np.float64) / sizes.sum())


def _tables(messages: Messages, codes: Array, first: int, second: int) -> Array:
    """Counts by slot, group and symbol, for two of the groups."""
    not_first = codes != first
    rows = not_first.astype(np.uint8) + (not_first & (codes != second))  # Row 2 takes all other groups.
    shape = messages.channel.slots, 3, messages.channel.symbols
    return crosstab((messages.slots, rows, messages.symbols), shape)[:, :2]


def _walsh_terms(encoder: LinearHash) -> Callable[[Floats], Floats]:
    """Several slots measure each Walsh coefficient. Adding them before squaring lets their noise cancel."""
    return lambda residuals: sum_by_coefficient(encoder, residuals[:, :, 0])


def _plan(study: Resolved, predict: Callable[[Resolved, int], float]) -> tuple[float, int]:
    """The least distance that can be detected, and the number of symbols that does it."""
    most = most_symbols(study.size, study.bits)
    plans = [(_distance(study, most, max(most - 1, 1), random=False), most)] if most == study.size else []
    if not plans or study.epsilon is not None:
        powers = (1 << bits for bits in range(1, most.bit_length()))
        plans += [(predict(study, symbols), symbols) for symbols in powers if symbols < study.size]
    return min(plans)


def _distance(study: Resolved, symbols: int, freedom: int, *, random: bool) -> float:
    """With equal groups, K symbols and keep s, the noncentrality is n distance^2 s^2 (K - 1) / (d - 1)."""
    keep = RandomisedResponse.within(max(symbols, 2), study.epsilon).keep
    share = (symbols - 1) / (study.size - 1) if study.size > 1 else 1
    return math.sqrt(needed_signal(freedom, study.alpha, random=random) / (study.users * share)) / keep


def _partitions(study: Resolved, symbols: int) -> int:
    wanted = contingency.partitions_for(
        symbols - 1, 1 / symbols, lambda count: _distance(study, symbols, count * (symbols - 1), random=True)
    )
    return min(wanted, MAX_ENTRIES // study.size)


def _through_partitions(study: Resolved, symbols: int) -> float:
    return _distance(study, symbols, _partitions(study, symbols) * (symbols - 1), random=True)


def _through_hash(study: Resolved, symbols: int) -> float:
    slots = (1 << degree_for(study.size)) - 1
    if symbols > 2 and slots * symbols > _MOST_CELLS:
        return math.inf
    # A slot's table spends one message on its margins, which matters when slots are nearly empty.
    return _distance(study, symbols, study.size - 1, random=False) * math.sqrt(1 + slots / study.users)


def _through(encoder: Encoder, study: Resolved) -> float:
    """The distance that is detected through an encoder that has been chosen."""
    if isinstance(encoder, LinearHash):
        return _through_hash(study, encoder.symbols)
    freedom = max(encoder.slots * (encoder.symbols - 1), 1)
    return _distance(study, encoder.symbols, freedom, random=isinstance(encoder, Partition))


CENTRAL = baseline(
    model="private",
    summary="The baseline: each device sends its category in the clear.",
    error=lambda study: _plan(study, _through_hash)[0],
    rounds=send_category,
    requires=contingency.REQUIRES,
)
PRIVATE_COIN = declare(
    name="private-coin",
    model="private",
    summary="Both groups send fixed parity checks of their categories.",
    error=lambda study: _plan(study, _through_hash)[0],
    rounds=private_coin,
    requires=contingency.REQUIRES,
    source=_SOURCE,
)
PUBLIC_COIN = declare(
    name="public-coin",
    model="public",
    summary="Both groups send their cells in the same few random partitions.",
    error=lambda study: _plan(study, _through_partitions)[0],
    rounds=public_coin,
    requires=contingency.REQUIRES,
    source=_SOURCE,
)
