"""An audit has two parts: what the symbols reveal, and whether anything else that a party sends reveals more.

Both are done for the full device, and for fewbits_lite wherever a card can carry the study.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fewbits.lab.audit.channels import Check, check_channels
from fewbits.lab.audit.lite_channels import carded, check_lite
from fewbits.lab.audit.lite_taking_part import compare_lite
from fewbits.lab.audit.rounds import rounds_to_audit, studies_to_audit
from fewbits.lab.audit.taking_part import Comparison, compare_parties
from fewbits.protocols.base.errors import InputError, check_count
from fewbits.protocols.study.request import Study

FALSE_ALARM = 1e-6
MESSAGES = 30_000_000
_LITE_SHARE = 100  # fewbits_lite makes its messages one by one, so it is asked for so many times fewer.


@dataclass(frozen=True)
class Audit(Check):
    """Its own fields are those of the check that came nearest to a violation, but `violation` covers both parts."""

    checks: tuple[Check, ...]
    taking_part: tuple[Comparison, ...]
    lite_checks: tuple[Check, ...]
    lite_taking_part: tuple[Comparison, ...]
    """These two are empty where no card can carry the study."""
    false_alarm: float = FALSE_ALARM
    """The most that the chance can be of finding a violation in honest code."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def audit(study: Study | None = None, *, messages: int = MESSAGES) -> Audit:
    """Audit a study, or with none each private protocol. More `messages` narrow the intervals.

    Of many rounds it measures the first, the last, and some between them at random.
    """
    check_count("messages", messages)
    if study is not None and not isinstance(study, Study):
        raise InputError(f"audit takes a fewbits.Study, not a {type(study).__name__}")
    if study is not None and study.epsilon is None and study.constraint != "matrix":
        raise InputError("the study has no epsilon, so it promises no privacy to audit; give epsilon")
    rng, studies = np.random.default_rng(), studies_to_audit(study)
    checks = check_channels(rounds_to_audit(studies, rng), messages, FALSE_ALARM / 2, rng)
    on_cards = carded(studies, rng)
    lite_checks = check_lite(on_cards, messages // _LITE_SHARE, FALSE_ALARM / 2, rng)
    # Epsilon changes the noise, which the checks measure, and not how a party takes part.
    shapes = {
        (protocol.task, protocol.name, len(each.columns), each.bits): (each, protocol) for each, protocol in studies
    }
    comparisons = compare_parties(list(shapes.values()), rng)
    lite_comparisons = compare_lite(on_cards, rng)
    worst = max(
        checks + [check for check in lite_checks if check.violation],
        key=lambda check: (check.violation, check.low - check.declared),
    )
    violation = worst.violation or any(comparison.differences for comparison in comparisons + lite_comparisons)
    return Audit(
        **vars(replace(worst, violation=violation)),
        checks=tuple(checks),
        taking_part=tuple(comparisons),
        lite_checks=tuple(lite_checks),
        lite_taking_part=tuple(lite_comparisons),
    )
