"""A desktop app that tells its makers, privately, which system it is on and how long it took to start."""

import platform
import time

import fewbits_lite

started = time.monotonic()
device = fewbits_lite.Device("invite.json", "~/.my-app/fewbits", budget=8, per="28d", columns=["os", "startup"])
print("Hello")  # The app starts here. Call device.opt_out() if its user says no.
device.record(os=platform.system(), startup=1000 * (time.monotonic() - started))
device.flush(timeout=2)  # If this is False, the next start sends the same packet again.
