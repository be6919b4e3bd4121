"""Survey files, and the files that their questions name."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fewbits.inputs.studies import read_files, read_toml, study_beside
from fewbits.protocols.study.request import Study
from fewbits.protocols.survey.request import Survey, in_question


def load_survey(path: Path, decimal: str | None = None) -> Survey:
    """The survey of a TOML file, with the files that it names read."""
    return survey_beside(path.parent, read_toml(path), decimal)


def survey_beside(folder: Path, written: Mapping[str, Any], decimal: str | None = None) -> Survey:
    """The survey of keys written in a file in `folder`, to which their paths are relative."""
    return _with_each(Survey(**written), lambda study: read_files(study_beside(folder, study.given()), decimal))


def read_survey_files(survey: Survey) -> Survey:
    """The survey with each file replaced by what it holds."""
    return _with_each(survey, read_files)


def _with_each(survey: Survey, change: Callable[[Study], Study]) -> Survey:
    questions = {}
    for name, keys in survey.questions.items():
        with in_question(name):
            questions[name] = change(survey.study(name)).given() | {"epsilon": keys.get("epsilon")}
    return survey.replace(question=questions)
