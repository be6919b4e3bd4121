"""Cards and files for fewbits_lite, the referee's side of its packets, and the Pythons that it must run on."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from fewbits.client.lite import fewbits_lite as lite
from fewbits.proto.cards import Card, Question
from fewbits.proto.packets import FIRST_NUMBER, Sealer, decode_body
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.encoder import Identity
from fewbits.protocols.spaces.categories import Categories
from fewbits.protocols.survey.rota import Rota
from support.broker import needs

SOURCE = Path(lite.__file__).resolve()
KEY, DAY = bytes(range(16)), 86400
START = 20_850 * DAY


def program(name):
    return needs(_working(name), f"{name} is not installed (CONTRIBUTING.md says where to get it)")


@cache
def _working(name):
    """A version manager may leave a stub on PATH that runs nothing."""
    path = shutil.which(name)
    return path and subprocess.run([path, "--version"], capture_output=True).returncode == 0 and path


def run_on(python, *arguments, library=SOURCE.parent):
    """What a script prints, where it finds fewbits_lite in `library` and has no other package."""
    paths = {"PYTHONPATH": str(library), "MICROPYPATH": f"{library}:.frozen", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [program(python), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | paths, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def question(epsilon=1, column="os", group=None):
    space = Categories(2, ("linux", "mac"), other=True)
    return Question(column, (column,), space, Channel.of(Identity(3), epsilon), group)


def study(name="s1", closes=None, **terms):
    return Card.of_study(name, 7, question(**terms), closes)


def survey(turns=1, cycle=1, every=DAY, first=0, **terms):
    return Card.of_survey("app", Rota(7, every, turns, cycle), first, [question(**terms)])


def provisioned(folder, *cards, number=FIRST_NUMBER, **fields):
    file, texts = folder / "device.json", [getattr(card, "text", card) for card in cards]
    config = {"format": 1, "referee": "r", "number": number, "key": KEY.hex(), "cards": texts} | fields
    file.write_text(json.dumps(config, ensure_ascii=False), "utf-8")
    return file


def opened(card, packet, period=0):
    """The symbol and the group."""
    return decode_body(Sealer(KEY).open(card.occasion(period).context, packet), card.questions[0].channel.bits)


def receipt(card, packet, verdict=lite.STORED, period=0):
    return Sealer(KEY).receipt(card.occasion(period).context, packet, verdict)


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now
