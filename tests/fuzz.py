"""Fuzz a parser with atheris: `python tests/fuzz.py cards|packets [libFuzzer's flags]`. `make fuzz` runs both."""

import asyncio
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fewbits"]):
    from support import parsers


def main(kind, *flags):
    if kind == "cards":
        seeds = [text.encode() for text in parsers.CARDS]

        def check(data):
            parsers.check_card(data.decode(errors="surrogateescape"))
    else:
        seeds, loop = parsers.BODIES, asyncio.new_event_loop()
        target = loop.run_until_complete(parsers.Target().start())

        def check(data):
            loop.run_until_complete(target.check(data))

    with tempfile.TemporaryDirectory() as corpus:
        for place, seed in enumerate(seeds):
            Path(corpus, str(place)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, "-max_total_time=60", "-max_len=2048", "-timeout=10", *flags], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
