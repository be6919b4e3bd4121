"""A simulated thermometer that answers with packets. Its argument is their carrier: udp or http."""

import sys
import time
from pathlib import Path

from fewbits.client.lite import fewbits_lite

device = fewbits_lite.Device("/invite/invite.json", "/state/lite", per="20s", via=sys.argv[1])
device.record(temperature=Path("/state/readings.csv").read_text().split()[-1])
while True:
    if not device.flush(timeout=2):
        print(device.error, file=sys.stderr)
    time.sleep(1)
