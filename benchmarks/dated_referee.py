"""A referee whose clock is the time that the file `clock`, in its state folder, was last modified."""

import asyncio
import sys
from pathlib import Path

import fewbits


async def main(state: Path) -> None:
    (clock := state / "clock").touch()
    async with fewbits.serve(state, "127.0.0.1:0", clock=lambda: clock.stat().st_mtime):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[-1])))
