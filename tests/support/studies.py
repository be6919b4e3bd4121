"""Resolved studies, for tests that call a protocol or the engine directly."""

import numpy as np

from fewbits import Study
from fewbits.inputs.studies import read_toml, study_beside
from fewbits.protocols.choice import choose
from fewbits.protocols.study.resolve import Observed, resolve
from fewbits.referee.engine import Engine


def resolved(study=None, /, **keys):
    """As `run` would resolve it, where every value is listed. It has one user unless the keys say otherwise."""
    return resolve(study.replace(**keys) if study else Study(**keys), Observed(users=1, all_listed=True))


def predicted_error(study):
    study = resolved(study)
    return choose(study).predict(study)


def run_with_dropouts(study, values, seed, staying):
    """The answer, where only a share of the prompted devices speak. Values are already fitted; NaN is missing."""
    settled, rng = resolved(study, users=len(values)), np.random.default_rng(seed)
    engine, everyone = Engine(settled, choose(settled), seed), range(len(values))
    while engine.answer is None:
        prompt, tickets = engine.prompt, engine.speakers(everyone)
        if len(tickets):
            present = rng.random(len(tickets)) < staying
            heard = tickets[present]
            symbols = prompt.answer(values[heard], heard, prompt.slots(heard), seed)
            engine.accept(engine.check(prompt.round, everyone, symbols, present))
        engine.advance()
    return engine.answer


def load_study(path, flags):
    """As a command reads a study file."""
    return study_beside(path.parent, read_toml(path), flags)
