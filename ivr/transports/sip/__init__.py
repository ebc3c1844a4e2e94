"""SIP over UDP and TCP with G.711 or G.722 over RTP: an endpoint behind a PBX, proxy or trunk.

`sockets` owns the sockets, `message` parses and writes what crosses them, and `transactions` repeats a request or an
answer until it gets through. `uas` takes a new INVITE and `uac` sends one. Either way the outcome is a
`call.SipCall`, which is the `CallLeg`. It keeps its `dialog` for later requests, with a `session_timer` and any
`transfer`. Its `session` agrees on audio through `sdp`, and sends and receives RTP through `media`. For SIPREC,
`siprec` finds the customer's stream in the `metadata`.
"""

from ivr.settings import Settings
from ivr.transports.call_leg import CallAcceptor, TransportServer
from ivr.transports.sip.server import listen
from ivr.transports.sip.uac import dial
from ivr.transports.transport import Transport

__all__ = ["TRANSPORT", "dial", "listen"]


async def _listen(switchboard: CallAcceptor, settings: Settings, host: str, port: int) -> TransportServer:
    ports = range(settings.rtp_ports[0], settings.rtp_ports[1] + 1)
    return await listen(
        switchboard,
        host,
        port,
        allow=settings.allow,
        advertise=settings.advertise,
        rtp_ports=ports,
        siprec_agents=settings.siprec_agents,
    )


TRANSPORT = Transport(
    dial=lambda to, info: dial(to.url, info, impairment=to.impairment, headers=to.headers), listen=_listen
)
