"""A recording session's metadata (RFC 7865): who is in the call, and which stream each of them sends.

Border controllers write the RFC's form or one of its drafts', under several namespaces, so names alone are compared.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ivr.transports.sip.sdp import SdpNegotiationError

MAX_ENTRIES = 64
"""The most participants, streams or headers that a session may gather over its updates."""
_DETAILS = ("callid", "ucid", "sipsessionid", "fromhdr")


@dataclass(slots=True)
class Participant:
    addresses: list[str] = field(default_factory=list)
    sends: set[str] = field(default_factory=set)
    """The ids of its streams."""
    calling: bool | None = None
    """Whether it placed the call, where the metadata says."""
    present: bool = True


@dataclass(slots=True)
class Metadata:
    participants: dict[str, Participant] = field(default_factory=dict)
    """They are by id, in the order in which they were first listed."""
    labels: dict[str, str] = field(default_factory=dict)
    """Each stream's label in the SDP, by the stream's id."""
    mixed: set[str] = field(default_factory=set)
    """The ids of the streams that are said to hold several voices."""
    details: dict[str, str] = field(default_factory=dict)
    """The `session`'s id, and those of `_DETAILS` that were given."""
    headers: dict[str, list[str]] = field(default_factory=dict)
    """The headers of the recorded call that the border controller has copied."""

    def _take(self, element: Element) -> None:
        if element.tag == "session":
            self.details.setdefault("session", _id(element, "session"))
        elif element.tag == "stream":
            stream = _id(element, "stream")
            if label := _text(element, "label"):
                self.labels[stream] = label
            if _text(element, "mode") == "mixed":
                self.mixed.add(stream)
            if _has_left(element):
                self.labels.pop(stream, None)
        elif element.tag in ("participant", "participantsessionassoc", "participantstreamassoc"):
            _update(self.participants.setdefault(_id(element, "participant"), Participant()), element)

    def _take_details(self, root: Element) -> None:
        for element in root.iter():
            if element.tag in _DETAILS and (text := (element.text or "").strip()):
                self.details.setdefault(element.tag, text)
            elif element.tag == "header" and (value := _text(element, "value")):
                values = self.headers.setdefault(element.get("label", "").lower(), [])
                values[:] = [*dict.fromkeys([*values, value])][:MAX_ENTRIES]


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _texts(element: Element, name: str) -> Iterator[str]:
    return filter(None, ((child.text or child.get("id", "")).strip() for child in element.findall(name)))


def _id(element: Element, kind: str) -> str:
    if found := (element.get(f"{kind}_id") or element.get("id", "")).strip():
        return found
    raise SdpNegotiationError(f"the metadata has a {element.tag} with no id")


def _has_left(element: Element) -> bool:
    times = [child.tag for child in element if child.tag in ("associate-time", "disassociate-time")]
    return times[-1:] == ["disassociate-time"]


def _update(participant: Participant, element: Element) -> None:
    addresses = [*filter(None, (name.get("aor") for name in element.findall("nameid"))), *_texts(element, "aor")]
    participant.addresses = addresses or participant.addresses
    if calling := _text(element, ".//callingparty"):
        participant.calling = calling.lower() == "true"
    # A participant's streams are always listed whole, so one that is left out is no longer sent.
    if element.tag == "participantstreamassoc":
        participant.sends = set() if _has_left(element) else set(_texts(element, "send"))
        return
    if any(child.tag in ("send", "recv") for child in element):
        participant.sends = set(_texts(element, "send"))
    if any(child.tag.endswith("associate-time") for child in element):
        participant.present = not _has_left(element)


def _root(document: bytes) -> Element:
    text = document.decode("utf-8-sig", "replace").strip("\0 \t\r\n")
    # With no document type there are no entities, to expand or to fetch. A NUL could hide one in UTF-16.
    if "<!DOCTYPE" in text or "\0" in text:
        raise SdpNegotiationError("the metadata must be UTF-8 with no DOCTYPE")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise SdpNegotiationError(f"the metadata is not XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "recording":
        raise SdpNegotiationError("the metadata is not a recording of RFC 7865")
    return root


def read_metadata(document: bytes, before: Metadata | None) -> Metadata:
    """What is known after this document. A partial one needs what was known `before`, which it leaves unchanged."""
    root = _root(document)
    partial = _text(root, "datamode").lower() == "partial"
    known = deepcopy(before) if partial else Metadata()
    if known is None:
        raise SdpNegotiationError("the metadata is partial, and a complete one is needed")
    # The participants go first, since their own order tells who called.
    for element in sorted(root, key=lambda element: element.tag != "participant"):
        known._take(element)
    known._take_details(root)
    if max(len(known.participants), len(known.labels), len(known.mixed), len(known.headers)) > MAX_ENTRIES:
        raise SdpNegotiationError(f"the metadata has over {MAX_ENTRIES} participants, streams or headers")
    return known
