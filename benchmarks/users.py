"""Users saved for the same total variation (TV) between `estimate` and the population.

The peers are too slow to run on millions of users, so `PEER_USERS` records what the best of them needs:
subset selection, with the best of its post-processings. `make fit-peers` regenerates those counts. Where the real peers
are quick enough, they then run with that many users on the same values as ours, which checks the record and the lead.

Epsilon 1 takes up to a billion users, so there our counts are simulated with the channel's exact noise.
The same simulation at epsilon 4 stands beside the real runs, as a check. At a few hundred categories the peer's counts
are simulated, and our devices are real.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean, geometric_mean

import numpy as np

import fewbits
from benchmarks.peers import Peers, start_peers
from benchmarks.report import Row
from benchmarks.samples import describe, draw, population, run_seeded, total_variation
from benchmarks.simulated_counts import hash_error, peer_error
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.models import Model
from fewbits.protocols.stats.shrinkage import nearest_shares

EPSILON = 4

# For each population: a TV, and the users with which the best peer reaches it at EPSILON.
PEER_USERS = {
    "flights_carrier": (0.05, 1_100),
    "flights_dest": (0.05, 43_000),
    "flights_sched_dep_time": (0.25, 70_000),
    "flights_tailnum": (0.25, 1_700_000),
    "babynames_2017": (0.25, 18_000_000),
    "zipf": (0.25, 40_000),
}
PEER_USERS_AT_ONE = {"flights_sched_dep_time": 3_200_000, "flights_tailnum": 83_000_000, "babynames_2017": 860_000_000}
LARGE = ("flights_sched_dep_time", "flights_tailnum", "babynames_2017")
UNSEEN = ("numbers/flights_arr_delay", "numbers/seattle_temperature")
"""Each distinct number is a category. No constant was tuned to these."""
SMALL = ("flights_carrier", "flights_dest")


def title(name: str) -> str:
    """The prior was tuned on Zipf data, so a lead there says less than one on other data."""
    return "zipf (tuned on)" if name == "zipf" else name


def crossing(error: Callable[[int], float], distance: float, guess: float) -> float:
    """Walk in steps of 1.4 users until the error crosses `distance`, and interpolate. One user may be enough."""

    def excess(users: float) -> float:
        return math.log(error(round(users)) / distance)

    users, here = guess, excess(guess)
    step = 1.4 if here > 0 else 1 / 1.4
    while (there := excess(users * step)) * here > 0:
        users, here = users * step, there
        if users * step < 1:
            return 1
    return float(users * step ** (here / (here - there)))


def mean_error(study: fewbits.Study, shares: Floats, users: int, rng: np.random.Generator) -> float:
    repeats = min(max(60_000 // len(shares), 2), 100 + 16_000 // len(shares))
    results = (run_seeded(study, draw(shares, users, rng), rng) for _ in range(repeats))
    return fmean(total_variation(result.estimate, shares) for result in results)


def users_needed(study: fewbits.Study, shares: Floats, distance: float, guess: float) -> float:
    """Good to about 3%."""
    return crossing(partial(mean_error, study, shares, rng=np.random.default_rng(0)), distance, guess)


def saving(ours: float, peer: float, distance: float) -> tuple[float, str]:
    return peer / ours, f"{ours:,.0f} users against {peer:,.0f}, for TV {distance}"


def saving_over_peer(name: str, model: Model = "private") -> tuple[float, str]:
    shares, (distance, peer) = population(name), PEER_USERS[name]
    study = fewbits.Study(domain=len(shares), epsilon=EPSILON, model=model)
    return saving(users_needed(study, shares, distance, peer / 2), peer, distance)


def simulated_saving(name: str, epsilon: float) -> tuple[float, str]:
    shares, (distance, peer) = population(name), PEER_USERS[name]
    peer = peer if epsilon == EPSILON else PEER_USERS_AT_ONE[name]
    error = partial(hash_error, shares, epsilon, repeats=300_000 // len(shares), rng=np.random.default_rng(0))
    return saving(crossing(error, distance, peer / 2), peer, distance)


def on_large_sets(setting: str, saving_on: Callable[[str], tuple[float, str]], least: float | None) -> Iterator[Row]:
    found = {name: saving_on(name) for name in LARGE}
    for name, (figure, note) in found.items():
        yield Row(f"{name}, {setting}: the peer's users / ours", figure, note=note)
    yield Row(
        f"large sets' geometric mean, {setting}", geometric_mean(figure for figure, _ in found.values()), least=least
    )


def middling_peer_users(shares: Floats, distance: float) -> float:
    error = partial(peer_error, shares, EPSILON, repeats=30_000 // len(shares), rng=np.random.default_rng(0))
    return crossing(error, distance, guess=0.005 * (len(shares) / distance) ** 2)


def saving_on_skewed(name: str, distance: float, least: float | None) -> Row:
    shares = population(name)
    peer = middling_peer_users(shares, distance)
    ours = users_needed(fewbits.Study(domain=len(shares), epsilon=EPSILON), shares, distance, peer / 1.4)
    figure, note = saving(ours, peer, distance)
    return Row(f"{name}, d = {len(shares)}: the simulated peer's users / ours", figure, least=least, note=note)


def lead_on_nearly_uniform(distance: float) -> Row:
    """Shares vary by 18%, so the uniform guess is itself within 0.08, and a tenth of the users must learn as much."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(365, 30))
    peer = middling_peer_users(shares, distance)
    ours = mean_error(fewbits.Study(domain=len(shares), epsilon=EPSILON), shares, round(peer / 10), rng)
    note = f"{ours:.3f} with {peer / 10:,.0f} users, against {distance} with {peer:,.0f}"
    return Row("nearly uniform, d = 365: TV on a tenth of the users / peer's", ours / distance, most=1, note=note)


def saving_by_rounds(name: str, bits: int, distance: float, usual: float, least: float | None = None) -> Row:
    """`usual` is the saving at which the search starts."""
    shares = population(name)
    study = fewbits.Study(domain=len(shares), bits=bits)
    # The limit of any protocol as the users grow, which is a fair place to start.
    guess = 0.16 * np.cbrt(shares).sum() ** 3 / (2**bits - 1) / distance**2
    several = users_needed(study.replace(protocol="adaptive-blocks"), shares, distance, guess)
    one = users_needed(study.replace(protocol="blocks"), shares, distance, several * usual)
    note = f"{several:,.0f} users against {one:,.0f}, for TV {distance}"
    return Row(
        f"{title(name)}, {bits} bits, TV {distance}: one round's users / sequential",
        one / several,
        least=least,
        note=note,
    )


def in_tiers(name: str, users: int) -> Iterator[Row]:
    rng, shares = np.random.default_rng(0), population(name)
    study = fewbits.Study(domain=len(shares), epsilon=EPSILON, protocol="tiered-hash")
    result = run_seeded(study, draw(shares, users, rng), rng)
    covered = (result.low <= shares) & (shares <= result.high)
    yield Row(f"{name}, tiered-hash: coverage", float(covered.mean()), least=0.93, note=f"{users:,} users")
    yield Row("    of its commonest thousand", float(covered[np.argsort(-shares)[:1000]].mean()), least=0.93)


def against_projection(power: float, size: int, users: int, repeats: int, **keys: float) -> Iterator[Row]:
    """On Zipf shares where hits are few, or the tail is vast."""
    rng, weights = np.random.default_rng(0), np.arange(1.0, size + 1) ** -power
    shares, study = rng.permutation(weights / weights.sum()), fewbits.Study(domain=size, **keys)
    sums = np.zeros((2, 2))
    for _ in range(repeats):
        result = run_seeded(study, draw(shares, users, rng), rng)
        gaps = np.abs([result.estimate - shares, nearest_shares(result.unbiased) - shares])
        sums += gaps.sum(axis=1), (gaps**2).sum(axis=1)
    variation, squared = (sums[:, 0] / sums[:, 1]).tolist()
    setting = f"Zipf({power}), d = {size:,}, {describe(keys)}"
    yield Row(f"{setting}: TV / a projection's", variation, most=1.15, note=f"{users:,} users")
    yield Row("    squared error / a projection's", squared, most=1.15)


def beside_peers(peers: Peers, name: str, repeats: int, most: float) -> Row:
    rng, shares, (_, users) = np.random.default_rng(0), population(name), PEER_USERS[name]
    study = fewbits.Study(domain=len(shares), epsilon=EPSILON)
    ours, theirs = [], defaultdict(list)
    for _ in range(repeats):
        values = draw(shares, users, rng)
        ours.append(total_variation(run_seeded(study, values, rng).estimate, shares))
        for mechanism, estimate in peers.estimates(values, len(shares), EPSILON).items():
            theirs[mechanism].append(total_variation(estimate, shares))
    best, mechanism = min((fmean(distances), mechanism) for mechanism, distances in theirs.items())
    note = f"{fmean(ours):.3f} against {best:.3f} ({mechanism}), with {users:,} users"
    return Row(f"{title(name)}: our TV / the best peer's, run here", fmean(ours) / best, most=most, note=note)


def measure() -> Iterator[Row]:
    yield from on_large_sets("epsilon 4", saving_over_peer, least=1.85)
    yield from on_large_sets("epsilon 4, simulated counts", partial(simulated_saving, epsilon=EPSILON), least=None)
    yield from on_large_sets("epsilon 1, simulated counts", partial(simulated_saving, epsilon=1), least=1.85)
    yield from on_large_sets("epsilon 4, sequential", partial(saving_over_peer, model="sequential"), least=None)
    yield from in_tiers("babynames_2017", 5_000_000)
    figure, note = saving_over_peer("zipf")
    yield Row(f"{title('zipf')}: the peer's users / ours", figure, least=4.5, note=note)
    figure, note = saving_over_peer("zipf", "sequential")
    yield Row(f"{title('zipf')}, sequential: the peer's users / ours", figure, note=note)
    for name in SMALL:
        figure, note = saving_over_peer(name)
        yield Row(f"{name}: our users / the peer's", 1 / figure, most=1.1, note=note)
    yield saving_on_skewed("flights_distance", 0.25, least=None)
    yield saving_on_skewed("flights_dep_delay", 0.25, least=1.2)
    for name in UNSEEN:
        yield saving_on_skewed(name, 0.25, least=None)
    yield lead_on_nearly_uniform(0.1)
    yield from against_projection(2, 30_000, 1000, repeats=100, epsilon=10)
    yield from against_projection(2, 30_000, 1000, repeats=100, bits=14)
    for epsilon in 2, 5:
        yield from against_projection(1.1, 2**20, 1_000_000, repeats=4, epsilon=epsilon)

    for bits in 2, 4:
        yield saving_by_rounds("flights_dest", bits, 0.05, usual=1.2)
        yield saving_by_rounds("zipf", bits, 0.25, usual=2, least=2)
        yield saving_by_rounds("zipf", bits, 0.1, usual=2)

    with start_peers() as peers:
        yield beside_peers(peers, "flights_carrier", repeats=200, most=round(math.sqrt(1.1), 3))
        yield beside_peers(peers, "flights_sched_dep_time", repeats=1, most=1)
        yield beside_peers(peers, "zipf", repeats=1, most=1)
