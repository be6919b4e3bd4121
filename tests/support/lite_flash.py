"""For MicroPython: answers a study on littlefs, with the power cut at each write to the flash in turn.

Usage: lite_flash.py FILE. For each cut it prints whether the packet had been stored, and what is left of the budget
once the restarted device has answered.
"""

import sys

import fewbits_lite
import vfs

BLOCK, BLOCKS = 512, 64


class Flash:
    """After so many `writes`, one is torn, and the rest are lost."""

    def __init__(self, data, writes=-1):
        self.data, self.writes, self.cut = bytearray(data), writes, None

    def readblocks(self, block, buffer, offset=0):
        start = block * BLOCK + offset
        buffer[:] = self.data[start : start + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        start, half = block * BLOCK + offset, len(buffer) // 2
        if self.writes == 0:
            self.cut = self.data[:start] + buffer[:half] + self.data[start + half :]
        self.data[start : start + len(buffer)] = buffer
        self.writes -= 1

    def ioctl(self, call, block):
        if call == 6:
            self.writeblocks(block, b"\xff" * BLOCK)
        return {4: BLOCKS, 5: BLOCK}.get(call, 0)


def answer(flash):
    vfs.mount(vfs.VfsLfs2(flash), "/flash")
    device = fewbits_lite.Device(sys.argv[1], "/flash/state", budget=3)
    stored, packets = device._waiting(), device.packets()
    assert len(packets) == 1 and stored in ([], packets)
    left = device.left
    vfs.umount("/flash")
    return bool(stored), round(left, 2)


blank = Flash(b"\xff" * BLOCK * BLOCKS)
vfs.VfsLfs2.mkfs(blank)
for writes in range(999):
    flash = Flash(blank.data, writes)
    answer(flash)
    if flash.cut is None:
        break
    print(*answer(Flash(flash.cut)))
