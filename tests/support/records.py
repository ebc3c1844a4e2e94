"""Calls' records, written as a call's handler writes them."""

from engine import Take
from ivr.cdr.builder import AnswerRecord
from ivr.result import Result
from ivr.transports.call_leg import CallInfo, RtpStats
from tests.support.stores import DIGITS, answer_of

CALLER = "+15550100111"


def begin_call(node, call_id, *, plan="bank", switch_id=None, caller=CALLER):
    record = node.calls.new_record(call_id, plan, CallInfo("sip", switch_id, caller, "8005550199"))
    node.calls.begin(record)
    return record


def answer(record, speaker="1001", voice=None, *, outcome="accept", mode="digits", score=6.0, take=None):
    given = {"speaker": speaker, "mode": mode, "outcome": outcome, "score": score}
    take = take or (voice and Take.of_recording(answer_of(voice), DIGITS))
    record.add_answer(AnswerRecord(step="voice", at_s=9.0, speech_s=3.5, threshold=2.0, **given), take)


def end_call(node, record, speaker="1001", decision="accept", *, flags=(), by="plan", last=("welcome", "done")):
    record.add_step("account", "done", 4.0)
    record.add_step(*last, 2.5)
    record.end(by, 12.0, RtpStats(600, 6, 1.5))
    result = Result(record.call_id, record.info.switch_id, speaker, decision, flags=flags, plan=record.plan)
    node.calls.save(result, record)
    return result


def whole_call(node, call_id, speaker="1001", decision="accept", voice=None, *, score=6.0, **options):
    record = begin_call(
        node, call_id, **{name: options.pop(name) for name in ("plan", "switch_id", "caller") if name in options}
    )
    if decision:
        answer(record, speaker, voice, outcome=decision, score=score)
    return end_call(node, record, speaker, decision, **options)
