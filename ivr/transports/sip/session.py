"""A call's audio as the offers and answers have left it: its sockets, the stream that we hear, and hold.

An ordinary call has one stream. A recording session has one for each party. We accept them all, so that new metadata
can move the customer without a new offer, but read only the customer's.
"""

from collections.abc import Callable, Collection, Mapping

from ivr.transports.call_leg import LineEvent
from ivr.transports.sip.bodies import Body
from ivr.transports.sip.media import Media
from ivr.transports.sip.sdp import AudioDescription, Negotiation, SdpNegotiationError
from ivr.transports.sip.siprec import SiprecSession


class MediaSession:
    media: Media
    """The stream that we hear, once `open` has run."""

    def __init__(self, host: str, open_media: Callable[[], Media], recording: SiprecSession | None = None) -> None:
        self._negotiation = Negotiation(host, recording=recording is not None)
        self._open_media = open_media
        self._recording = recording
        self._sockets: dict[int, Media] = {}
        self._heard: int | None = 0

    @property
    def streams(self) -> Mapping[int, AudioDescription]:
        return self._negotiation.layout.streams

    def accept(self, body: Body, now_s: float) -> None:
        """Take an offer or an answer, and any metadata, which tells what has happened even if the SDP is refused."""
        if self._recording and body.metadata:
            self._recording.update(body.metadata)
        if body.description:
            layout = self._negotiation.read(body.description)
            if self._sockets:
                try:
                    self._open(layout.streams, now_s)
                except OSError:
                    raise SdpNegotiationError("no RTP port is free") from None
            self._negotiation.layout = layout

    def open(self, now_s: float) -> None:
        """Give each stream a socket. Raises `OSError` if there are too few ports."""
        self._open(self.streams or [0], now_s)

    def use(self, peer_host: str, now_s: float) -> None:
        """Send and hear as was last accepted."""
        for slot, stream in self.streams.items():
            self._sockets[slot].use(stream, self._negotiation.event_type(slot), peer_host, now_s)
        if self._recording:
            before, self._heard = self._heard, self._recording.heard(self.streams)
            if self._heard is not None and self._heard != before:
                self.media = self._sockets[self._heard]
                self.media.discard(now_s)

    def is_held(self, *, one_way: bool) -> bool:
        if self._heard is None or (stream := self.streams.get(self._heard)) is None:
            return self._recording is not None
        return stream.direction == "inactive" if one_way else not stream.listening

    def answer(self) -> bytes:
        return self._negotiation.answer(self._ports())

    def offer(self, *, one_way: bool = False) -> bytes:
        return self._negotiation.offer(self._ports(), one_way=one_way)

    def repeat(self) -> bytes:
        """Our last description, as an offer that changes nothing."""
        return self._negotiation.last

    def close(self, now_s: float) -> list[LineEvent]:
        """Free the ports, and give what had still arrived on the stream that we hear."""
        left = {media: media.close(now_s) for media in self._sockets.values()}
        self._sockets.clear()
        return left.get(self.media, [])

    def _open(self, slots: Collection[int], now_s: float) -> None:
        opened: dict[int, Media] = {}
        try:
            for slot in set(slots) - self._sockets.keys():
                opened[slot] = self._open_media()
        except OSError:
            for media in opened.values():
                media.close(now_s)
            raise
        self._sockets |= opened
        for slot in self._sockets.keys() - slots:
            self._sockets.pop(slot).close(now_s)
        self.media = self._sockets.get(self._heard or 0) or self._sockets[min(slots)]

    def _ports(self) -> dict[int, int]:
        return {slot: media.port for slot, media in self._sockets.items()}
