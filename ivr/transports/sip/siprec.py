"""A recording session (SIPREC, RFC 7866): which of its streams is the customer's, and which call it copies.

The customer is chosen once. Later metadata can move or stop that person's stream, but never gives us another person's.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

from ivr.transports.call_leg import CallInfo
from ivr.transports.sip.bodies import Body
from ivr.transports.sip.headers import printable, x_values
from ivr.transports.sip.message import Message, Uri, parameter, split_address
from ivr.transports.sip.metadata import Metadata, Participant, read_metadata
from ivr.transports.sip.sdp import AudioDescription, SdpNegotiationError

BY_LABEL = "label:"


def is_recording(invite: Message, body: Body) -> bool:
    source = parameter(split_address(invite.header("contact"))[1], "+sip.src")
    return bool(body.metadata) or source is not None or "siprec" in invite.options("require")


def _names(address: str) -> tuple[str, str]:
    """An address as `user` and as `user@host`. Some border controllers leave out its scheme."""
    text = split_address(address)[0]
    uri = Uri.parse(text if text.lower().startswith(("sip:", "sips:", "tel:")) else f"sip:{text}")
    if uri is None:
        return text, text
    return (uri.user, f"{uri.user}@{uri.host.lower()}") if uri.user and uri.host else (uri.user or uri.host,) * 2


def _users(participant: Participant) -> set[str]:
    return {_names(address)[0] for address in participant.addresses}


def _is_called(participant: Participant, name: str) -> bool:
    return any(_names(name)[1] in _names(address) for address in participant.addresses)


class SiprecSession:
    def __init__(self, invite: Message, agents: Collection[str]) -> None:
        """`agents` are patterns for the addresses that are never the customer's."""
        in_uri = unquote(parameter(invite.uri.partition("?")[0], "customer") or "")
        self._wanted = x_values(invite.headers).get("ivr_customer") or in_uri
        self._agents = agents
        self._metadata: Metadata | None = Metadata()
        """It is None from an update that we could not read until the next complete one."""
        self._customer: tuple[str, Participant] | None = None
        """This is None if all that we know of the customer is a label."""
        self._bystanders: set[str] = set()

    def update(self, document: bytes) -> None:
        before, self._metadata = self._metadata, None
        self._metadata = read_metadata(document, before)

    def choose(self, streams: Mapping[int, AudioDescription]) -> None:
        """Settle who the customer is, or raise `SdpNegotiationError`."""
        if not streams:
            raise SdpNegotiationError("a recording session must begin with an offer")
        present = self._present()
        candidates = self._candidates(present)
        if len(candidates) == 1 and not self._is_agent(present[candidates[0]]):
            self._customer = candidates[0], present[candidates[0]]
            self._bystanders = present.keys() - candidates
            # A call that is copied from its first ring, or while it is held, has no stream from the customer yet.
            flowing = any(stream.sending for stream in streams.values())
            if not self._customer[1].sends and (not flowing or any(one.sends for one in present.values())):
                return
        elif candidates or not self._wanted.startswith(BY_LABEL):
            raise SdpNegotiationError("the metadata does not show who the customer is")
        if self.heard(streams) is None:
            raise SdpNegotiationError("no usable stream is shown to be the customer's alone")

    def heard(self, streams: Mapping[int, AudioDescription]) -> int | None:
        """The one stream that has the customer's voice and nobody else's."""
        labels = self._labels()
        theirs = [slot for slot, stream in streams.items() if stream.label and stream.label in labels]
        theirs = [slot for slot in theirs if streams[slot].sending] or theirs
        return theirs[0] if len(theirs) == 1 else None

    def describe(self, info: CallInfo, invite: Message) -> CallInfo:
        """Put the recorded call's id and parties in place of the recording session's own."""
        metadata = self._metadata or Metadata()
        details = metadata.details
        ids = (
            x_values(invite.headers).get("ivr_switch_id"),
            details.get("callid") or metadata.headers.get("call-id", [""])[0],
            details.get("sipsessionid", "").partition(";")[0].strip(),
            details.get("ucid"),
            details.get("session"),
        )
        customer = self._customer[1] if self._customer else Participant()
        others = [one for one in self._present().values() if self._customer and one is not customer]
        user, address = _names(customer.addresses[0]) if customer.addresses else ("", "")
        found = {
            "siprec_session": details.get("session", ""),
            "siprec_ucid": details.get("ucid", ""),
            "siprec_customer": address,
            "siprec_agent": next((_names(other)[1] for one in others for other in one.addresses), ""),
        }
        parameters = {**x_values(metadata.headers), **info.parameters}
        parameters |= {name: printable(value) for name, value in found.items() if value}
        switch_id = printable(next(filter(None, ids), invite.call_id))
        return replace(info, switch_id=switch_id, caller=printable(user), parameters=parameters)

    def _present(self) -> dict[str, Participant]:
        participants = self._metadata.participants if self._metadata else {}
        return {key: participant for key, participant in participants.items() if participant.present}

    def _is_agent(self, participant: Participant) -> bool:
        names = [name for address in participant.addresses for name in _names(address)]
        return any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in self._agents)

    def _candidates(self, present: Mapping[str, Participant]) -> list[str]:
        wanted = self._wanted or ("" if self._agents else "caller")
        if not wanted:
            return [key for key, one in present.items() if not self._is_agent(one)]
        if wanted.startswith(BY_LABEL):
            return [key for key, one in present.items() if wanted.removeprefix(BY_LABEL) in self._labels_of(one)]
        if wanted not in ("caller", "callee"):
            return [key for key, one in present.items() if _is_called(one, wanted)]
        callers = self._callers(present)
        return callers if wanted == "caller" or not callers else [key for key in present if key not in callers]

    def _callers(self, present: Mapping[str, Participant]) -> list[str]:
        """Oracle marks the caller and Ribbon copies the From header. The others list the caller first."""
        if any(one.calling is not None for one in present.values()):
            marked = [key for key, one in present.items() if one.calling]
            return marked or [key for key, one in present.items() if one.calling is None]
        metadata = self._metadata or Metadata()
        if sender := metadata.details.get("fromhdr"):
            return [key for key, one in present.items() if _names(sender)[0] in _users(one)]
        listed = list(metadata.participants)
        return [key for key in listed[:1] if key in present] if len(listed) <= 2 else []

    def _labels_of(self, participant: Participant) -> set[str]:
        labels = self._metadata.labels if self._metadata else {}
        return {labels[stream] for stream in participant.sends if stream in labels}

    def _labels(self) -> set[str]:
        """The labels of the streams that only the customer sends."""
        if self._metadata is None:
            return set()
        present = self._present()
        if self._customer is None:
            labels, others = {self._wanted.removeprefix(BY_LABEL)}, []
        elif customer := self._customer_among(present, *self._customer):
            labels, others = self._labels_of(customer), [one for one in present.values() if one is not customer]
        else:
            return set()
        return labels.difference(*map(self._labels_of, [*others, Participant(sends=self._metadata.mixed)]))

    def _customer_among(self, present: Mapping[str, Participant], key: str, first: Participant) -> Participant | None:
        """After a transfer, an old id may stand for a new person, and the customer may have a new id."""
        same = present.get(key)
        if same and (not same.addresses or not first.addresses or _users(same) & _users(first)):
            return same
        renamed = [
            one
            for other_key, one in present.items()
            if other_key not in self._bystanders and any(_is_called(one, address) for address in first.addresses)
        ]
        return renamed[0] if len(renamed) == 1 else None
