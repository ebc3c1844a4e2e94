"""Follows free speech after its first verdict, to notice when somebody else takes the telephone.

The speech comes in windows, and a turn is a run of them in one voice. Each window is compared with the turn's opening.
Where it is unlike that, doubt builds up (Page's CUSUM), and enough doubt begins a new turn and takes an accept away.
A turn is judged much as a call is, on two trials. So a long talk in one voice gets no more chances than a short one,
and each turn gets a smaller share of the error rates than the one before.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from engine.asr.utterance import Utterance
from engine.deciding.alpha_spending import AlphaSpendingSchedule, threshold_for
from engine.deciding.verdict import Verdict
from engine.policy import HIGHEST_RATE, Policy
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.fusion import Fusion
from engine.voices.gallery_scorer import GalleryScorer
from engine.voices.voiceprint import SpeakerModels, Take

WINDOW_S = 3.0
_LEAST_S = 1.0
_TRIALS = (2, 4)
"""A turn is judged when it has this many windows. Later ones are not kept."""
_DOUBTED = 0.25
"""A window adds doubt if it scores this far below the laxest threshold, and otherwise takes doubt away."""
_MOST_AT_ONCE, _ENOUGH_DOUBT = 4.0, 5.0
"""One odd window, such as a laugh, is never enough."""


class ContinuousVerifier:
    """It holds a few windows at most, and each costs the same however long the call has been."""

    def __init__(
        self,
        fusion: Fusion,
        policy: Policy,
        *,
        claim: ClaimScorer | None,
        watch_list: GalleryScorer | None,
        alarms: AlphaSpendingSchedule,
        accepted: bool = False,
        spent_rate: float = 0.0,
    ) -> None:
        """`policy` has the whole call's false-accept rate, of which the first verdict had `spent_rate`.

        If that verdict `accepted`, an impostor has either got in already or has yet to speak, so the whole is left.
        """
        self.accepted = accepted
        self.judged: Take | None = None
        """The speech that the latest verdict is about."""
        self._fusion, self._policy, self._claim, self._watch_list = fusion, policy, claim, watch_list
        self._rate_left = policy.false_accept_rate - (0 if accepted else spent_rate)
        self._chances, self._alarms = AlphaSpendingSchedule(), alarms
        self._doubted_below = fusion.calibration.threshold(HIGHEST_RATE) - _DOUBTED
        self._turn: list[Utterance] = []
        self._voice: SpeakerModels | None = None
        self._doubt = 0.0
        self._doubted: deque[Utterance] = deque(maxlen=_TRIALS[0] + 1)
        self._threshold: float | None = None
        self._alarm_share = 0.0

    @property
    def has_work(self) -> bool:
        """Whether any speech could still change the result."""
        return bool(self._claim or self._watch_list)

    def begin_with(self, heard: Utterance, alarm_share: float) -> None:
        """Give the speech of the first verdict. Its voice has had its chance, and keeps its share of the alarms."""
        if heard.speech_s >= _LEAST_S:
            self._alarm_share = alarm_share
            self._extend([heard])

    def hear(self, window: Utterance, *, last: bool = False) -> Verdict | None:
        """A verdict, if this window led to one. It has a `decision` or is `watched` only if the result must change."""
        if not self.has_work:
            return None
        before, changed = len(self._turn), False
        if window.speech_s >= _LEAST_S:
            changed = self._place(window)
        before, now = 0 if changed else before, len(self._turn)
        due = any(before < windows <= now for windows in _TRIALS) or (last and 0 < now < _TRIALS[0])
        was_accepted, self.accepted = self.accepted, self.accepted and not changed
        if not due and self.accepted == was_accepted:
            return None
        verdict = self._judge(Utterance.joined(self._turn), due=due)
        if self.accepted == was_accepted:
            return verdict
        return replace(verdict, decision="accept" if self.accepted else "reject")

    def _place(self, window: Utterance) -> bool:
        """Put the window in a turn, or among the doubted. True if it begins a new turn."""
        if self._voice is None:
            self._begin_turn()
        else:
            score = float(self._fusion.compute_global_llrs(window, self._voice)[0])
            if self.accepted and self._claim:
                score = (score + self._claim.compute_builtin_llr(window)) / 2
            self._doubt = max(self._doubt + min(self._doubted_below - score, _MOST_AT_ONCE), 0)
        if not self._doubt:
            self._doubted.clear()
            self._extend([window])
            return False
        self._doubted.append(window)
        if self._doubt < _ENOUGH_DOUBT:
            return False
        opening = list(self._doubted)[1:]  # The first may have both voices.
        self._begin_turn()
        self._extend(opening)
        return True

    def _begin_turn(self) -> None:
        self._turn, self._doubt = [], 0.0
        self._doubted.clear()
        rate = self._rate_left * self._chances.take() if self._claim else 0
        self._threshold = threshold_for(self._fusion.calibration, rate) if rate > 0 else None
        self._alarm_share = self._alarms.take()

    def _extend(self, windows: list[Utterance]) -> None:
        if len(self._turn) < _TRIALS[-1]:
            self._turn += windows
            self._voice = self._fusion.enrol(self._turn, use_encoder=False)

    def _judge(self, turn: Utterance, *, due: bool) -> Verdict:
        """A trial that is not `due` is only scored, for the record."""
        self.judged = Take(np.ravel(turn.frames.samples), language=self._policy.language)
        score = self._claim.compute_llr(turn)[1] if self._claim else None
        verdict = Verdict(
            None, score=score, threshold=self._threshold, speech_s=round(turn.speech_s, 2), hint=turn.hint
        )
        if due and self._watch_list and (watched := self._watch_list.find_match(turn, self._alarm_share)):
            self._claim = self._watch_list = None
            self.accepted = False
            return replace(verdict, watched=watched)
        ample = due and turn.usable and turn.speech_s >= self._policy.needed_s
        if ample and not self.accepted and score is not None and self._threshold is not None:
            self.accepted = score >= self._threshold
        return verdict
