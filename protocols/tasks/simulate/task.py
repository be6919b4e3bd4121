"""The task `simulate`."""

from collections import Counter

import numpy as np

from fewbits.protocols.base.text import label_text
from fewbits.protocols.kit import Categories, Loss, Population, Protocol, Resolved, ResultData, Task
from fewbits.protocols.tasks.histogram import forecast
from fewbits.protocols.tasks.simulate import protocols


def total_variation(result: ResultData, population: Population, study: Resolved) -> float:
    """That of the samples' histogram. With no samples, the guess is uniform."""
    drawn = Counter(map(label_text, np.asarray(result.estimate).tolist()))  # Labels of mixed types come as text.
    counts = np.array([drawn[label_text(label)] if drawn else 1 for label in population.labels], float)
    return float(np.abs(counts / counts.sum() - population.shares).sum() / 2)


def _noise(study: Resolved, protocol: Protocol) -> forecast.NoiseModel:
    """The samples are exact, so all of their noise is that of sampling."""
    return forecast.NoiseModel(protocol, forecast.EXACT)


TASK = Task(
    name="simulate",
    question="What would exact samples of the values be?",
    space=Categories,
    keys=("domain", "accuracy"),
    answer="samples",
    protocols=(protocols.CENTRAL, protocols.SIMULATE_AND_INFER, protocols.RANDOM_BLOCKS),
    loss=Loss("expected total variation of the samples' histogram", total_variation),
    forecast=lambda study, protocol: _noise(study, protocol).worst,
    pilot_forecast=lambda pilot: forecast.on_pilot(_noise, pilot),
)
