"""The referee's side of packets, with no sockets. The carriers in `links/` call `desk.py`."""
