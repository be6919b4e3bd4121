"""A MicroPython sensor that answers a survey by UDP, and sleeps until its next turn.

Copy this to the board as main.py, with fewbits_lite.mpy and a provisioned file as device.json. Join the network and set
the clock in boot.py: with an unset clock, a device answers no survey.
"""

import time

import fewbits_lite
import machine

RETRY_SECONDS = 600


def read_sensors():
    """Put your own here. A reading that fails is None, and is answered like any other."""
    return {"state": "idle", "temperature": 21.5}


def sleep(seconds):
    if hasattr(machine, "deepsleep"):
        machine.deepsleep(int(1000 * seconds))  # The board restarts, and the ledger carries all that it needs.
    time.sleep(seconds)


device = fewbits_lite.Device("device.json", "fewbits", budget=8, per="28d", columns=["state", "temperature"], via="udp")
while True:
    device.record(read_sensors())
    delivered = device.flush(timeout=5)
    print("delivered" if delivered else device.error, "with epsilon", device.left, "left")
    # When it wakes follows from the rota alone, never from a reading. An hour at most allows for a drifting timer.
    sleep(min(device.next_turn or RETRY_SECONDS, 3600 if delivered else RETRY_SECONDS))
