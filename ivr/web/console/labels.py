"""The product's fixed words as a person would say them, and the sentences that explain a call."""

from datetime import datetime
from typing import Literal, NamedTuple

from ivr.cdr.queries import NO_DECISION, Record
from ivr.cdr.statistics import Period
from ivr.cdr.status_links import Live
from ivr.result import SHADOW, WATCH_LIST

Mood = Literal["good", "bad", "plain"]
HIGH_LOSS = 0.03

DECISIONS = {
    "accept": "Accepted",
    "reject": "Refused",
    "locked": "Locked",
    "not_enough_speech": "Too little speech",
    "not_enrolled": "Not enrolled",
    "opted_out": "Opted out",
    "error": "Error",
    NO_DECISION: "No decision",
}
ASKS = {"more": "Asked for more", "new_words": "Asked for new words", "second_trial": "Given a second try"}
STATES = {"in_call": "In progress", "listening": "Listening", "lost": "Lost", "ended": "Ended"}
ENDERS = {
    "caller": "The caller hung up",
    "plan": "The plan ended the call",
    "transfer": "The plan transferred the call",
    "line": "The line fell silent or broke",
    "server": "The server ended the call",
}
_BY_DECISION = {
    "accept": "The voice matched the account's enrolment.",
    "reject": "The voice was not accepted.",
    "locked": "The account was locked after too many failures, so the voice could not be accepted.",
    "not_enough_speech": "The caller did not say enough to be judged.",
    "not_enrolled": "The account had no enrolled voice.",
    "opted_out": "The account's holder has opted out of voice verification.",
    "error": "A fault on our side stopped the verification.",
}
REASONS = {
    "voice": "The voice did not match the account's enrolment.",
    "voice_changed": "Another voice took over from the one that had been accepted.",
    "wrong_words": "The caller did not say the words that were asked for, which is also how a recording fails.",
    "repeated_audio": "The audio had been heard before, so it was taken for a recording.",
    "too_short": "The answer was too short to be judged.",
    "no_speech": "No speech was heard.",
    WATCH_LIST: "The voice matched one on the watch list.",
    "no_passphrase": "A passphrase was asked for, and the enrolment has none.",
    "no_digits": "The enrolment has no digits in the call's language.",
    "no_account": "No account was named in time.",
    "renamed": "Another account was named before the voice had been judged.",
    "too_many_tries": "The account has had too many free or shadow tries.",
    "changed_during_call": "The enrolment was erased or replaced during the call.",
    "agent": "The caller pressed the key for an agent.",
    "hangup": "The caller left before the plan had finished.",
    "hold_limit": "The call was on hold for too long.",
    "timeout": "The line was silent or unreachable for too long.",
    "error": "The line broke its protocol.",
    "no_proof": "The caller had not proved who they were.",
    "wrong_secret": "The caller's PIN or code was refused.",
    "transfer_failed": "The transfer failed.",
    "not_enough_speech": "There was too little speech to enrol.",
    "poor_quality": "The speech was too distorted to enrol.",
    "mixed_voices": "The enrolment had more than one voice in it.",
    "mixed_phrases": "The takes of the passphrase were not all the same phrase.",
    "prompt_voice": "Our own prompts were heard in the caller's speech.",
    "opted_out": _BY_DECISION["opted_out"],
    "not_enrolled": _BY_DECISION["not_enrolled"],
    "store": "The database could not be reached.",
    "overload": "The server was too busy to score the voice in time.",
    "time_limit": "The call ran past its time limit.",
    "too_many_steps": "The plan went round in a loop.",
    "missing_input": "The call lacked an input that its plan needs.",
    "bad_input": "A step was given a value that it could not use.",
    "media": "The call's audio could not be processed.",
    "no_audio": "A prompt had no audio.",
    "shutdown": "The server was shut down during the call.",
    "fault": "The server met a fault, which its log has under this call's id.",
}
_BY_BOTH: dict[tuple[str | None, str | None], str] = {
    ("error", "timeout"): "Something on our side took too long.",
    ("reject", "hangup"): "The caller spoke, and left before the voice had been accepted. That counts as a refusal.",
}
FLAGS = {
    WATCH_LIST: REASONS[WATCH_LIST],
    SHADOW: "This was a shadow decision: it was recorded, and not acted on.",
    "enrolled": "The caller enrolled their voice.",
    "opted_out": "The caller opted out of voice verification.",
    "deleted": "The caller erased their enrolment.",
}
_HINTS = {
    "quiet": "very faint",
    "clipped": "distorted by too high a level",
    "noisy": "hardly louder than the noise",
    "speakerphone": "from a speakerphone",
    "compressed": "damaged by a codec",
}
_ACTIONS = {
    "verified": "Voice checked",
    "searched": "Searched for on other accounts",
    "similar_voice": "Voice found on another account",
    "call_searched": "Call's voice searched for",
    "call_watched": "Call's voice put on the watch list",
    "watch_found": "Voice found on the watch list",
    "watch_refused": "Enrolment refused by the watch list",
    "watch_cleared": "Cleared of a watched voice",
    "watch_reinstated": "Checked against a watched voice again",
}


class Notice(NamedTuple):
    mood: Mood
    headline: str
    sentences: list[str]


def mood_of(decision: str | None) -> Mood:
    return "good" if decision == "accept" else "bad" if decision in ("reject", "locked", "error") else "plain"


def spaced(word: str) -> str:
    return word.replace("_", " ")


def sentence(text: str) -> str:
    """An error's message, which begins in lower case and has no full stop."""
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def action(word: str) -> str:
    return _ACTIONS.get(word, spaced(word).capitalize())


def moment(iso: str, form: str = "%-d %b %Y, %H:%M:%S") -> str:
    return datetime.fromisoformat(iso).strftime(form)


def length(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(part: int, whole: int) -> str:
    """Only none reads as 0%, and only all as 100%."""
    percent = round(100 * part / whole) if whole else 0
    return "<1%" if part and not percent else ">99%" if percent == 100 and part < whole else f"{percent}%"


def series(period: Period) -> dict[str, int]:
    """A period's calls in the four groups that a chart tells apart."""
    accepted, refused, undecided = (period.decisions.get(word, 0) for word in ("accept", "reject", NO_DECISION))
    others = period.calls - accepted - refused - undecided
    return {"Accepted": accepted, "Refused": refused, "Other decision": others, "No decision": undecided}


def explain(call: Record) -> Notice:
    """What was decided and why, what may have stood in the caller's way, and how the call ended."""
    said = [
        _cause(call.decision, call.reason),
        _margin(call),
        *(FLAGS.get(flag) for flag in call.flags),
        *_hindrances(call),
        _ending(call),
    ]
    if call.decision is None and call.state != "ended":
        headline = STATES[call.state]
    else:
        headline = (
            "Enrolled" if "enrolled" in call.flags and not call.decision else DECISIONS[call.decision or NO_DECISION]
        )
    mood = "bad" if WATCH_LIST in call.flags else "plain" if SHADOW in call.flags else mood_of(call.decision)
    return Notice(mood, headline, list(dict.fromkeys(filter(None, said))))


def advise(live: Live) -> Notice:
    """What an agent should make of a call. Only an accept that still stands is shown as verified."""
    other_way = "Identify the caller in another way."
    if live.watch_list:
        return Notice("bad", "Watch-list match", [REASONS[WATCH_LIST], "Follow your fraud procedure."])
    if live.state == "lost":
        return Notice("bad", "Not verified", ["We have lost touch with this call.", other_way])
    if live.state == "waiting":
        return Notice("plain", "Waiting for the call", [])
    if live.state == "expired":
        return Notice("plain", "The call did not arrive", [])
    if live.decision == "accept":
        return Notice("good", "Verified", [_BY_DECISION["accept"], "Check that it is the account that you serve."])
    if live.decision in (None, SHADOW):
        if live.decision is None and live.state != "ended":
            return Notice("plain", "Not verified yet", ["The voice has not been judged so far."])
        return Notice("plain", "Not verified", ["There is no decision on this voice.", other_way])
    return Notice(mood_of(live.decision), "Not verified", [_cause(live.decision, live.reason) or "", other_way])


def _cause(decision: str | None, reason: str | None) -> str | None:
    if reason:
        return _BY_BOTH.get((decision, reason)) or REASONS.get(reason, f"The reason given is “{spaced(reason)}”.")
    return _BY_DECISION.get(decision or "")


def _margin(call: Record) -> str | None:
    last = next((answer for answer in reversed(call.answers) if answer.score is not None), None)
    if not (last and last.threshold is not None and (call.decision == "accept" or call.reason == "voice")):
        return None
    return f"It scored {last.score:+.1f}, and needed {last.threshold:+.1f}."


def _hindrances(call: Record) -> list[str]:
    if call.decision == "accept":
        return ["This was free speech, which a recording of the speaker would pass too."] * (call.mode == "free")
    said = [f"The speech sounded {_HINTS.get(answer.hint, answer.hint)}." for answer in call.answers if answer.hint]
    if call.line and call.line.loss >= HIGH_LOSS:
        said.append(f"The line lost {call.line.loss:.0%} of its packets.")
    return said


def _ending(call: Record) -> str:
    if call.state == "lost":
        return "The server that held the call stopped before it ended, so this record may be incomplete."
    if call.state != "ended":
        return "The call is still going on, so this may change."
    if call.ended_by is None:
        return "Only the result of this call was recorded."
    where = f" at the step “{call.last_step}”" if call.last_step else ""
    target = f", to {call.transfer}" if call.transfer else ""
    return f"{ENDERS[call.ended_by]}{where}{target}."
