"""The list of transports. It imports none of them, so that the command line can make its options from it cheaply."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TransportKind:
    name: str
    """The name of its module in this package, and of its option to `ivr serve` if it has a port."""
    schemes: tuple[str, ...]
    """The schemes of the URLs that `dial` gives to it."""
    port: int | None = None
    """Its default port. A transport with none is carried by the server's HTTP port."""
    help: str = ""


KINDS = (
    TransportKind("sip", ("sip",), port=5060, help="SIP over UDP and TCP."),
    TransportKind("audiosocket", ("audiosocket",), port=9092, help="Asterisk's AudioSocket."),
    TransportKind("webrtc", ("webrtc+http", "webrtc+https")),
    TransportKind("asterisk", ("asterisk+ws", "asterisk+wss")),
    TransportKind("twilio", ("twilio+http", "twilio+https")),
)

OWN_PORT = {kind.name: kind for kind in KINDS if kind.port}
