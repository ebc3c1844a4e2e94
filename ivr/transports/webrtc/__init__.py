"""WebRTC through aiortc, with PCMU audio and a data channel for keys and notes.

`signalling` takes the caller's offer in one POST and replies with our answer. `peer` is the `CallLeg` on the connection
that follows, and `ice` limits the addresses that it may use. The line's audio passes through `media`, with RTCP from
`rtcp`, on the socket that `aiortc_bypass` takes over from aiortc. `client_result` is what a caller is told of the
result.
"""

from ivr.transports.transport import Transport
from ivr.transports.webrtc.signalling import dial, router

__all__ = ["TRANSPORT", "dial", "router"]

TRANSPORT = Transport(
    dial=lambda to, info: dial(to.url, info, key=to.key),
    routes=lambda switchboard, settings, gate: router(
        switchboard, gate, media_host=settings.webrtc_host, stun=settings.stun
    ),
)
