import numpy as np
import pytest
from scipy import special
from support.studies import resolved

import fewbits
from fewbits.protocols.base.columns import Column
from fewbits.protocols.tasks.heavy_hitters.prefixes import ONE_ROUND, SEQUENTIAL

MODELS = "public", "sequential"
POPULATIONS = {
    "scripts": (12, ["你好", "привет", "👋", "é"]),
    "urls": (32, [f"https://example.org/docs/{page}" for page in ("a", "index", "intro")]),
    "one byte": (1, ["a", "7", "~"]),
    "full length": (6, ["abcdef", "abcdeg", "日本"]),
    "one value": (8, ["same"]),
    "nested": (8, ["ab", "a", "abcd", "abc", "ab\0"]),
}


def find(strings, shares, users, seed=0, via="memory", **keys):
    codes = np.random.default_rng(seed).choice(len(strings), users, p=shares)
    return fewbits.run(fewbits.Study(task="heavy-hitters", **keys), Column(codes, tuple(strings)), seed=seed, via=via)


def halving(count):
    weights = 0.6 ** np.arange(count)
    return weights / weights.sum()


@pytest.mark.parametrize("keys", [*({"model": model, "epsilon": 4} for model in MODELS), {"protocol": "central"}])
@pytest.mark.parametrize("name", POPULATIONS)
def test_common_strings_are_found_in_order(name, keys):
    """Each share and gap is over five standard errors, and each interval fails once in a million."""
    length, strings = POPULATIONS[name]
    shares = halving(len(strings))
    result = find(strings, shares, 60_000, length=length, top=len(strings), alpha=1e-6, **keys)
    assert list(result.labels) == strings
    assert np.all((result.low <= shares) & (shares <= result.high) & (result.high - result.low < 0.15))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("keys", [{"bits": 1}, {"bits": 2}, {"bits": 64}, {"bits": 1, "epsilon": 2}])
def test_any_budget_serves(model, keys):
    result = find(["yes", "no"], [0.7, 0.3], 40_000, length=4, top=2, model=model, **keys)
    assert list(result.labels) == ["yes", "no"]
    assert result.bits <= keys["bits"]


@pytest.mark.parametrize("keys", [*({"model": model, "bits": 8} for model in MODELS), {"protocol": "central"}])
def test_a_long_value_is_not_taken_for_its_beginning(keys):
    result = find(["abcde", "xy"], [0.8, 0.2], 5000, length=4, **keys)
    assert list(result.labels) == ["xy"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("users", [1, 2, 30])
def test_too_few_users_find_nothing_and_say_so(model, users):
    result = find(["hello"], [1], users, length=8, epsilon=0.1, model=model)
    assert len(result.labels) == len(result.estimate) == len(result.low) == len(result.high) == 0
    assert any("No string" in note for note in result.notes)


@pytest.mark.parametrize("model", MODELS)
def test_faint_strings_bring_no_false_ones_and_keep_their_coverage(model):
    """Each of the two bounds fails by chance less than once in 10,000. Some strings must be found, and some not."""
    strings, runs = list("abcdefghijklmnopqrst"), 60
    results = [find(strings, None, 4000, seed, length=1, top=20, epsilon=2, model=model) for seed in range(runs)]
    false = sum(not set(result.labels) <= set(strings) for result in results)
    misses = np.concatenate([(result.low > 0.05) | (result.high < 0.05) for result in results])
    assert runs / 2 < len(misses) < runs * 15
    assert special.bdtrc(false - 1, runs, 0.02) > 1e-4
    assert special.bdtrc(misses.sum() - 1, len(misses), 0.05) > 1e-4


def test_private_coins_are_refused():
    with pytest.raises(fewbits.InputError, match="needs model = 'public'"):
        find(["a"], [1], 10, epsilon=1, model="private")


@pytest.mark.parametrize("protocol", [ONE_ROUND, SEQUENTIAL])
def test_a_string_of_the_predicted_share_is_found_and_a_far_rarer_one_is_not(protocol):
    """If the two are found 90% and 10% of the time, this fails once in 300."""
    keys = {"length": 6, "epsilon": 3, "protocol": protocol.name}
    share = protocol.predict(resolved(task="heavy-hitters", users=20_000, **keys))
    shares = [share, share / 5, 1 - 1.2 * share]
    found = [find(["Qx7#kz", "Jw2!pv", "other"], shares, 20_000, seed, **keys).labels for seed in range(10)]
    assert sum("Qx7#kz" in labels for labels in found) >= 6
    assert sum("Jw2!pv" in labels for labels in found) <= 4


@pytest.mark.parametrize("keys", [{"model": "sequential", "epsilon": 4}, {"protocol": "central"}])
def test_the_network_changes_nothing(keys):
    local, remote = (find(["héllo", "no"], [0.7, 0.3], 3000, via=via, length=6, **keys) for via in ("memory", "grpc"))
    assert local == remote
    assert list(remote.labels) == ["héllo", "no"]


@pytest.mark.parametrize("keys", [*({"model": model, "epsilon": 4} for model in MODELS), {"protocol": "central"}])
def test_standard_errors_are_the_spread_of_the_shares(keys):
    """The mean of 40 squares of standard normals leaves these bounds twice in a million."""
    strings, shares = list("abcdefghij"), np.full(10, 0.1)
    results = [find(strings, shares, 8000, seed, length=1, top=10, **keys) for seed in range(4)]
    assert 0.25 < np.mean([((result.estimate - 0.1) / result.stderr) ** 2 for result in results]) < 2.5


@pytest.mark.parametrize("keys", [{"model": "sequential", "bits": 8}, {"protocol": "central"}], ids=str)
def test_the_first_of_many_equal_strings_is_covered(keys):
    """Its plain interval misses over half the time. At 5%, over 11 misses in 40 have a chance of one in a million."""
    strings = [chr(code) for code in range(48, 108)]
    lows = [find(strings, np.full(60, 1 / 60), 6000, seed, length=1, top=10, **keys).low[0] for seed in range(40)]
    assert np.sum(np.array(lows) > 1 / 60) <= 11
    assert np.median(lows) > 0.5 / 60
