"""A gateway that carries packets to a referee, and receipts back, without being able to read either.

    python forwarding_gateway.py invite.json 0.0.0.0:7465

Devices send it datagrams, which stand in for frames on a radio. It holds no key and no token. From the file it takes
only the referee's address and certificate, so the rest may be deleted. It stores nothing either: a device sends its
packet again until a receipt comes.
"""

import http.client
import json
import select
import socket
import ssl
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

GATHER_SECONDS = 0.1
LONGEST = 1043
MOST_PACKETS = 250  # So many of the longest fit in one request.


def gather(radio):
    """Wait for a packet, and briefly for more. Gives each with its sender."""
    heard, end = [radio.recvfrom(LONGEST)], time.monotonic() + GATHER_SECONDS
    while len(heard) < MOST_PACKETS and select.select([radio], [], [], max(end - time.monotonic(), 0))[0]:
        heard.append(radio.recvfrom(LONGEST))
    return heard


def post(referee, packets):
    """The receipt for each packet, which is empty where there is none."""
    url = urlsplit(referee["http"])
    secure = url.scheme == "https"
    with closing(http.client.HTTPConnection(url.hostname, url.port or (443 if secure else 80), timeout=10)) as link:
        link.connect()
        if secure:
            trust = ssl.create_default_context(cadata=referee["certificate"])
            link.sock = trust.wrap_socket(link.sock, server_hostname=referee["server_name"] or url.hostname)
        link.request(
            "POST", url.path + "/v1/packets", b"".join(len(each).to_bytes(2, "big") + each for each in packets)
        )
        reply = link.getresponse()
        if reply.status != 200:
            raise OSError(f"the referee says {reply.status}: {reply.read(200)!r}")
        return [reply.read(int.from_bytes(reply.read(2), "big")) for _ in packets]


def forward(radio, referee):
    while True:
        packets, senders = zip(*gather(radio), strict=True)
        try:
            receipts = post(referee, packets)
        except (OSError, http.client.HTTPException) as error:
            print(f"not forwarded: {error}", flush=True)
            continue
        for sender, receipt in zip(senders, receipts, strict=True):
            if receipt:
                with suppress(OSError):
                    radio.sendto(receipt, sender)
        print(f"forwarded {len(packets)}, the first of them {packets[0].hex()}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    referee = json.loads(Path(sys.argv[1]).read_bytes())
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        host, _, port = sys.argv[2].rpartition(":")
        radio.bind((host, int(port)))
        print("listening on {}:{}".format(*radio.getsockname()), flush=True)
        forward(radio, referee)
