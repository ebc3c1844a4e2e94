"""Runs one attempt in a call, from its reservation to its ruling."""

from collections.abc import AsyncIterator, Callable

from engine.deciding.verdict import Verdict
from ivr.dialplan.call import Call
from ivr.dialplan.call.threads import off_loop
from ivr.dialplan.outcomes import Outcome
from ivr.media.errors import CallAbortedError, CallerHangupError
from ivr.media.speech_sinks import AttemptDeniedError, ScoringSink
from ivr.speakers import Attempt
from ivr.speakers.decisions import DecisionResult, TerminationCause


def scoring_for(call: Call, attempt: Attempt, *, wake: Callable[[], None] | None = None) -> ScoringSink:
    """The attempt is reserved at the first speech. Whoever gives a `wake` of their own can also `take` each answer."""

    async def reserve() -> bool:
        await off_loop(call.speakers.attempts.reserve, attempt)
        return not attempt.refusal

    return call.scoring(attempt, reserve, wake)


async def run_attempt(
    call: Call,
    step: str,
    attempt: Attempt,
    scoring: ScoringSink,
    verdicts: AsyncIterator[Verdict],
    conclude: Callable[[DecisionResult], Outcome],
    undecided: TerminationCause,
) -> Outcome:
    """`conclude` is given the ruling however the attempt ends. If `verdicts` stop short of one, it ends `undecided`."""
    ending = attempt.refusal or TerminationCause.ERROR
    try:
        if not attempt.refusal:
            async for verdict in verdicts:
                attempt.verdict = verdict
                call.note_answer(step, attempt, verdict, verdict.decision or verdict.ask or "", scoring.take())
            ending = TerminationCause.VERDICT if attempt.verdict.decision else undecided
    except AttemptDeniedError:
        ending = attempt.refusal or TerminationCause.ERROR
    except CallerHangupError, CallAbortedError:
        # A caller can run the call out of time at will, so that is no more our fault than a hang-up is.
        ending, attempt.gone = TerminationCause.HANGUP, call.gone
        raise
    finally:
        await scoring.finish()
        session = attempt.session
        if session.verdict is None and session.scored and scoring.fed_s:
            cut_short = Verdict(None, score=session.score, threshold=session.threshold, speech_s=scoring.fed_s)
            call.note_answer(step, attempt, cut_short, ending, scoring.take())
        outcome = conclude(await _finish(call, attempt, ending))
    return Outcome.AGENT if ending is TerminationCause.AGENT and outcome is not Outcome.WATCH_LIST else outcome


async def _finish(call: Call, attempt: Attempt, ending: TerminationCause) -> DecisionResult:
    try:
        return await off_loop(call.speakers.attempts.finish, attempt, ending)
    except TimeoutError:
        call.speakers.attempts.give_back_later(attempt)
        raise
