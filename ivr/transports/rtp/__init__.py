"""RTP, as SIP and WebRTC both use it.

`packets` reads and numbers packets, with telephone events from `telephone_event`. `socket_reader` is a socket that the
clock reads. It measures `jitter`, and its `receiver` puts packets in order and conceals the lost ones.
"""
