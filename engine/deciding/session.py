"""One caller's claim, from the first answer to the decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from engine.asr.alignment import WORST, TextMatch
from engine.asr.text_verification import check_text, passphrase_misfit
from engine.asr.utterance import Utterance
from engine.asr.utterance_stream import AnswerStream, Checkpoint
from engine.deciding.retry_policy import Failure, RetryState
from engine.deciding.verdict import Verdict
from engine.policy import EARLY_MARGIN, Policy
from engine.voices.calibration import CalibrationFeatures
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.encoder_gate import NEVER, EncoderGate
from engine.voices.gallery_scorer import GalleryScorer
from engine.voices.replay_detection import fingerprint, is_repeat
from engine.voices.voiceprint import Take

_GRUNT_S = 0.7
"""Less speech than this is no attempt at the words."""
_WATCHED_S = 1.0
_BEST_MISFIT_SCORE, _MISFIT_COST = 1.5, 8.0
"""Wrong words never pass. Their score is only reported, and is the lower the more clearly they are wrong."""


class Phase(Enum):
    WAITING = auto()
    """No answer is open. `begin_answer` opens one."""
    HEARING = auto()
    """An answer is open. Its verdict leads back to `WAITING` if it asks for more, and otherwise to `DECIDED`."""
    DECIDED = auto()


@dataclass(frozen=True, slots=True)
class DecisionPoint:
    """A look at which the caller could have been accepted. Thresholds are fitted to all of them."""

    features: CalibrationFeatures
    margin: float


class Session:
    """Two threads may use a session at once, each through its own methods.

    One calls `begin_answer`, `feed`, `pause` and `end_answer`, which only buffer. The other calls `Engine.advance`,
    which does the work and alone writes `score` and the verdict. A verdict is written last, so whoever sees one sees
    all that goes with it. `begin_answer` must wait for the verdict on the answer before, and a session must never be
    in two calls of `advance` at once.
    """

    def __init__(
        self,
        claim: ClaimScorer,
        policy: Policy,
        *,
        watch_list: GalleryScorer | None = None,
        earlier: Sequence[bytes] = (),
    ) -> None:
        self.policy = policy
        self.verdict: Verdict | None = None
        """Set once the current answer is settled, which may be before its end."""
        self.score: float | None = None
        """The running log likelihood ratio."""
        self.decision_points: list[DecisionPoint] = []
        self.answer: AnswerStream | None = None
        self.claim, self.watch_list = claim, watch_list
        self.threshold = claim.threshold(policy.false_accept_rate)
        self._earlier = [*earlier, *claim.voiceprint.fingerprints]
        self._chances = RetryState(policy)
        self._text: str | None = None
        self._said: Utterance | None = None
        """All the speech so far that had the right words."""
        self._weighed: Utterance | None = None
        """What the answer's last decision point had. At its end, that is usually still all that was said."""
        self.takes: tuple[Take, ...] = ()
        """After an accept, the answer that was accepted. An earlier one that failed may have been somebody else's."""
        self._tried_s = 0.0
        """How much of that speech the earlier trials have had."""
        self._fingerprints: tuple[bytes, ...] = ()
        self._watched: str | None = None

    @property
    def phase(self) -> Phase:
        if self.answer:
            return Phase.HEARING
        return Phase.DECIDED if self.verdict and self.verdict.decision else Phase.WAITING

    @property
    def scored(self) -> bool:
        return self.score is not None

    @property
    def due(self) -> bool:
        answer = self.answer
        return answer is not None and answer.due

    def begin_answer(self, text: str | None = None, *, running: bool = True) -> None:
        """`text` is what the caller was asked to say: None for free speech, or for their own passphrase.

        Until prompted words are complete, a look can only update `score`. Unless that is to be kept `running`, such
        looks do not make the session `due`, and `Engine.advance` takes only the latest. That changes no decision.
        """
        if self.phase is Phase.DECIDED:
            raise RuntimeError("this session has been decided")
        if self.policy.mode == "digits" and not text:
            raise ValueError("digits mode needs the digits that were asked for")
        self._text, self.verdict = text, None
        lacking_s = self.policy.needed_s - (self._said.speech_s if self._said else 0)
        free = self.policy.mode == "free"
        self.answer = AnswerStream(lacking_s, least_stride=1 if free else 3, lazy=not (free or running))

    def feed(self, pcm: bytes) -> None:
        if answer := self.answer:
            answer.feed(pcm)

    def pause(self) -> None:
        if answer := self.answer:
            answer.mark("pause")

    def end_answer(self) -> None:
        if answer := self.answer:
            answer.mark("end")

    def judge(self, look: Checkpoint) -> None:
        heard, ended = look.heard, look.moment == "end"
        if not heard.usable:
            if ended:
                self._settle("no_speech", heard)
        elif self.policy.mode == "free":
            self._weigh(heard, ended, 0 if ended else EARLY_MARGIN)
        elif look.moment == "running":
            self._follow(self._with_earlier(heard))
        else:
            words = self._words(heard)
            if words.said:
                self._weigh(words.said, ended, 0)
            elif ended:
                self.score = min(self._follow(heard), _BEST_MISFIT_SCORE) - _MISFIT_COST * (words.misfit - 1)
                self._settle("wrong_words" if heard.speech_s >= _GRUNT_S else "too_short", heard)

    def _words(self, heard: Utterance) -> TextMatch:
        if text := self._text:
            language = self.policy.language
            own = self.claim.voiceprint.digits.get(language)
            return heard.derived(("words", text, language, own), lambda: check_text(heard, text, language, own))
        misfits = (passphrase_misfit(heard, template) for template in self.claim.voiceprint.templates)
        misfit = min(misfits, default=WORST)
        return TextMatch(misfit, heard if misfit < 1 else None)

    def _with_earlier(self, said: Utterance) -> Utterance:
        earlier = self._said
        return said.derived(earlier, lambda: Utterance.joined([earlier, said])) if earlier else said

    def _follow(self, heard: Utterance) -> float:
        self.score = self.claim.compute_builtin_llr(heard)
        return self.score

    def _weigh(self, said: Utterance, ended: bool, margin: float) -> None:
        """Decide on speech with the right words, together with all such speech before it."""
        policy, whole = self.policy, self._with_earlier(said)
        enough = whole.speech_s >= policy.needed_s
        if not ended and not (policy.early_accept and enough):
            self._follow(whole)
            return
        if self._weighed:
            self.claim.reuse_embedding(whole, self._weighed)
        # The encoder cannot lower an LLR by more than the margin that is needed in the middle of speech.
        features, self.score = self.claim.compute_llr(
            whole, NEVER if margin else EncoderGate.from_threshold(self.threshold)
        )
        self._weighed = whole
        if enough:
            self.decision_points.append(DecisionPoint(features, margin))
        passed = enough and self.claim.may_pass and self.score >= self.threshold + margin
        if not passed and not ended:
            return
        if policy.mode == "phrase":
            self._fingerprints += (said.derived("fingerprint", lambda: fingerprint(said)),)
            if is_repeat(self._fingerprints[-1], self._earlier) and policy.refuse_repeats:
                self._settle("repeated_audio", said)
                return
        self._said = whole
        if passed:
            self.takes = (Take(said.frames.samples.ravel(), said.text, language=policy.language),)
            self._settle(None, said)
        elif whole.speech_s - self._tried_s < policy.needed_s:
            self._settle("too_short", said)
        else:
            self._tried_s = whole.speech_s
            self._settle("voice", said)

    def _settle(self, failure: Failure | None, heard: Utterance) -> None:
        weighed = self._said if self._said and failure in (None, "voice") else heard
        if self.watch_list and not self._watched and weighed.speech_s >= _WATCHED_S:
            self._watched = self.watch_list.find_match(weighed, self.policy.alarm_share)
        decision, ask = self._chances.after(failure) if failure else ("accept", None)
        speech_s = (self._said or heard).speech_s
        self.answer = self._weighed = None
        if decision:
            self._said = None
        self.verdict = Verdict(
            decision=decision,
            ask=ask,
            reason=failure,
            score=self.score,
            threshold=self.threshold,
            speech_s=round(speech_s, 2),
            trials=self._chances.trials + (failure is None),
            hint=heard.hint if failure else None,
            watched=self._watched,
            fingerprints=self._fingerprints,
        )
