"""Key presses in the bodies of INFO requests."""

import re

from ivr.transports.call_leg import KEYS
from ivr.transports.rtp.telephone_event import is_event

INFO_TYPES = ("application/dtmf-relay", "application/dtmf", "audio/telephone-event", "application/x-dtmf")

_INFO = re.compile(
    rb"""(?:\A\s* | (?:^|[;,&])[ \t]*(?:signal|digit|dtmf|event|key|d)[ \t]*[=:][ \t]*)
    "?(1[0-5]|0?[0-9]|[*\#A-D])"? (?:[ \t\r\0]*(?:$|[;,&]) | [ \t]+duration)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def key_in_info(body: bytes) -> str | None:
    """The key in a body of one of `INFO_TYPES`: bare, named, or a telephone event. Some switches write `*` as 10."""
    match = _INFO.search(body)
    if not match:
        return KEYS[body[0]] if is_event(body) and not body.isspace() else None
    signal = match[1].decode().upper()
    return KEYS[int(signal)] if signal.isdigit() else signal
