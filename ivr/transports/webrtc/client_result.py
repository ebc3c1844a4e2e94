"""What a caller with a screen may know of their call's result."""

from ivr.result import Result

_OUR_FAULTS = frozenset({"shutdown", "store", "overload", "media", "fault", "missing_input", "too_many_steps"})
"""The reasons that show a fault in a plan that verifies nobody, and so never has the decision `error`."""


def outcome_for_caller(result: Result | None) -> dict[str, object]:
    """Reasons, flags and the transfer's target would coach an impostor.

    A wrong voice, an unknown account, an opt-out and a watched voice all look the same. So does too little speech,
    because a watched voice that says too little is rejected, and the difference would give the watch list away.
    """
    if result is None:
        return {}
    cause = _cause(result)
    told = result.decision is not None and not result.is_shadow and cause != "listened"
    return {
        "call_id": result.call_id,
        "verified": result.decision == "accept" if told else None,
        "enrolled": "enrolled" in result.flags,
        "transferred": result.transfer is not None,
        "cause": cause,
    }


def _cause(result: Result) -> str | None:
    # A shadow call never locks, so its decision would let an impostor practise for as long as they like.
    if result.is_shadow:
        return None
    if result.reason == "time_limit":
        return "time_limit"
    if result.decision == "error" or result.reason in _OUR_FAULTS:
        return "fault"
    # Free speech may have been taken with no word to the caller, and any recording passes it.
    if result.mode == "free":
        return "listened"
    # An unknown account is locked just as an enrolled one is.
    return "locked" if result.decision == "locked" else None
