"""Each device sends its category, as it is or through randomised response.

This is k-ary randomised response (k-RR), or direct encoding, from Warner (1965) and, for many categories, Kairouz,
Bonawitz and Ramage (2016). Ours has exact probabilities, and shrinks the unbiased estimate by empirical Bayes.

Randomised response over all d categories is the best private channel once e^epsilon nears d.
"""

import numpy as np

from fewbits.protocols.kit import Channel, Identity, Resolved, UnsuitedError, baseline, declare
from fewbits.protocols.rounds import Answer, Coins, Messages, Round, Rounds
from fewbits.protocols.stats.alphabets import most_symbols
from fewbits.protocols.stats.frequency_oracle import HitRates, count_hits
from fewbits.protocols.stats.histograms import (
    histogram_answer,
    histogram_of_hits,
    histogram_of_samples,
    predicted_variation,
)


def send_category(study: Resolved, coins: Coins) -> Rounds:
    messages = yield Round(Channel.of(Identity(study.size), study.epsilon), accepts_stored_channel=True)
    return decode(study, messages)


def decode(study: Resolved, messages: Messages) -> Answer:
    """From messages that each hold a category, or its linear hash."""
    if study.size == 1:
        whole = np.ones(1)
        return histogram_answer(study, whole, whole, whole, whole, stderr=np.zeros(1))
    hits, rates = count_hits(messages.channel.encoder, messages)
    if isinstance(messages.channel.encoder, Identity) and messages.channel.loss is None:
        return histogram_of_samples(study, hits)
    return histogram_of_hits(study, hits, rates, len(messages), messages)


def predicted_error(study: Resolved) -> float:
    channel = Channel.of(Identity(study.size), study.epsilon)
    if most_symbols(study.size, study.bits) < study.size:
        raise UnsuitedError(f"{study.size:,} categories need {channel.bits} bits, and bits is {study.bits}")
    if study.size == 1:
        return 0
    return predicted_variation(study, HitRates.of(channel.response, collision=0).squared_error(study.size))


CENTRAL = baseline(
    model="private",
    summary="The baseline: each device sends its category in the clear.",
    error=predicted_error,
    rounds=send_category,
)
RANDOMISED_RESPONSE = declare(
    name="randomised-response",
    model="private",
    constraints="epsilon, with bits enough for a category",
    summary="Each device sends its category or, by chance, a random one.",
    error=predicted_error,
    rounds=send_category,
    source="Kairouz, Bonawitz and Ramage (2016), Discrete distribution estimation under local privacy",
)
