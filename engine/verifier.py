"""The engine's front door."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from engine.asr import lexicon, speaker_digits
from engine.asr.flat_start import find_digits
from engine.asr.text_verification import check_text
from engine.asr.utterance import Utterance
from engine.asr.utterance_stream import Checkpoint, hear
from engine.audio import RATE, Samples
from engine.deciding.session import Session
from engine.deciding.verdict import Verdict
from engine.errors import InputError
from engine.listener import speech_of
from engine.models import MODELS
from engine.policy import Policy
from engine.scorers.embedding import Cosine
from engine.scorers.encoder import Encoder, open_encoder
from engine.scorers.loading import scorer
from engine.scorers.systems import SYSTEMS
from engine.voices import enrolment, sketches
from engine.voices.calibration import Calibration
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.cohort import Cohort
from engine.voices.fusion import Fusion
from engine.voices.gallery_scorer import GalleryScorer
from engine.voices.site_config import ENCODER_SHARE, Site
from engine.voices.voiceprint import Gallery, Take, TakeReport, Voiceprint

LONGEST_ANSWER_S = 120
"""A recording is judged on this much of its speech at most: more adds cost and no evidence."""
_WATCHED_PIECE, _WATCHED_PIECES = 6 * RATE, 2
ENCODER_CALIBRATIONS = MODELS / "calibration" / "encoders"


def get_calibration_path(system: str) -> Path:
    return MODELS / "calibration" / f"{system}.json"


def _read_calibration(system: str, encoder: Encoder | None) -> bytes:
    """Return the JSON of the calibration that was fitted with `encoder`, or else that of `system` alone."""
    if encoder and system == "default":
        for path in sorted(ENCODER_CALIBRATIONS.glob("*.json")):
            if encoder.has_signature(Calibration.from_json(text := path.read_bytes()).encoder_signature):
                return text
    return get_calibration_path(system).read_bytes()


def hear_recording(samples: Samples) -> Utterance:
    return hear(speech_of(samples)[: LONGEST_ANSWER_S * RATE])


class Engine:
    """A system's scorers and calibration. It holds nothing of any speaker or call, and threads may share it."""

    def __init__(self, fusion: Fusion, model_id: str) -> None:
        self.fusion = fusion
        self.model_id = model_id
        """Names everything that a voiceprint or the meaning of a score depends on."""

    @classmethod
    def load(cls, system: str = "default", site: Site | None = None, folder: Path | None = None) -> Engine:
        """`folder` holds the site's encoder, if it has one."""
        if system not in SYSTEMS:
            raise InputError(f"there is no system {system!r}; choose from {', '.join(SYSTEMS)}")
        site = site or Site(system=system)
        if site.system != system:
            raise InputError(f"this site is calibrated for the system {site.system!r}, not {system!r}")
        scorers = {name: scorer(name) for name in SYSTEMS[system]}
        encoder = open_encoder(site.encoder, folder or Path()) if site.encoder else None
        fitted = _read_calibration(system, encoder)
        versions = speaker_digits.VERSION + sketches.VERSION
        digest = hashlib.sha256(fitted + versions + (site.encoder.sha256.encode() if site.encoder else b""))
        for name in ["network.onnx", "network.npz", *(name for one in scorers.values() for name in one.files)]:
            digest.update((MODELS / name).read_bytes())
        model_id, calibration = f"{system}-{digest.hexdigest()[:12]}", Calibration.from_json(fitted)
        if (refit := site.refit) and refit.model_id == model_id:
            calibration = replace(calibration, scale=refit.scale, offset=refit.offset, thresholds=refit.thresholds)
        fusion = Fusion(
            scorers=scorers,
            weights=SYSTEMS[system],
            calibration=calibration,
            encoder=Cosine(encoder.embed) if encoder else None,
            encoder_share=ENCODER_SHARE if calibration.encoder_scale else site.encoder_share,
        )
        return cls(fusion, model_id)

    @cached_property
    def _nobody(self) -> Voiceprint:
        """Stands in for an unknown account, so that it costs the same work and sounds the same as a wrong voice."""
        heard = hear(np.random.default_rng(0).normal(0, 1000, 2 * RATE).astype(np.int16))
        everything = Utterance(heard.frames, np.ones_like(heard.speech))
        # These compile the searches and build their graphs, for `warm`.
        check_text(everything, "01234567")
        find_digits([("0", speaker_digits.traits_of(everything))])
        return Voiceprint(self.model_id, self.fusion.enrol([everything]), sketch=sketches.sketch_of([everything]))

    def warm(self) -> None:
        """Load and compile everything, so that the first caller does not wait for it."""
        self.verify(None, np.zeros(RATE, np.int16), Policy("free", 0.1))

    def inspect(self, take: Take) -> TakeReport:
        heard, words_ok = enrolment.hear_take(take)
        return TakeReport(heard.speech_s if heard.usable else 0.0, heard.hint, words_ok)

    def wrong_takes(self, takes: Sequence[Take]) -> list[int]:
        """The places of the takes that do not say their text, from 0.

        In a language other than English the takes are checked against each other, so give all of an enrolment's
        strings at once. Until they have every digit twice, not all can be checked.
        """
        return enrolment.wrong_takes(takes)

    def enrol(
        self,
        takes: Sequence[Take],
        *,
        passphrase: bool = False,
        check: bool = True,
        learned: Sequence[Take] = (),
        prompts: Voiceprint | None = None,
    ) -> Voiceprint:
        """Raises `EnrolmentError`. Takes that passed once are rebuilt without the `check`.

        `learned` are takes from accepted calls, which add to the voice and never to a passphrase. `prompts` is a voice
        that must not be enrolled: the one in which the caller is spoken to.
        """
        heard = enrolment.hear_all(takes, passphrase)
        if check:
            enrolment.check_enrolment(self.fusion, heard, passphrase, prompts)
        return enrolment.voiceprint_of(self.fusion, self.model_id, heard, passphrase, learned, check)

    def check_addition(
        self,
        voiceprint: Voiceprint,
        takes: Sequence[Take],
        *,
        cohort: Cohort | None = None,
        prompts: Voiceprint | None = None,
    ) -> None:
        """Raises `EnrolmentError` unless the takes may be added to those that made the voiceprint."""
        claim = ClaimScorer(self.fusion, self._own(voiceprint), cohort)
        enrolment.check_addition(self.fusion, claim, enrolment.hear_all(takes, voiceprint.has_passphrase), prompts)

    def cohort(self, voiceprints: Mapping[str, Voiceprint]) -> Cohort:
        """Only the first `MAX_COHORT_SIZE` voiceprints are used. Remove the claimed speaker with `without`."""
        return Cohort.from_voiceprints(
            self.fusion, {name: self._own(voiceprint) for name, voiceprint in voiceprints.items()}
        )

    def session(
        self,
        voiceprint: Voiceprint | None,
        policy: Policy,
        *,
        cohort: Cohort | None = None,
        watch_list: Gallery | None = None,
        earlier: Sequence[bytes] = (),
    ) -> Session:
        """With no voiceprint the session never accepts. `earlier` are the fingerprints of earlier verdicts."""
        claim = ClaimScorer(self.fusion, self._own(voiceprint or self._nobody), cohort, may_pass=bool(voiceprint))
        search = GalleryScorer(self.fusion, watch_list, cohort) if watch_list else None
        return Session(claim, policy, watch_list=search, earlier=earlier)

    def _own(self, voiceprint: Voiceprint) -> Voiceprint:
        if voiceprint.model_id != self.model_id:
            raise ValueError(
                f"the voiceprint is of {voiceprint.model_id}; rebuild it from its takes for {self.model_id}"
            )
        return voiceprint

    def advance(self, sessions: Iterable[Session]) -> None:
        """Take every look that the sessions have buffered."""
        for session in sessions:
            for look in answer.looks() if (answer := session.answer) else ():
                session.judge(look)
                if session.answer is not answer:
                    break

    def verify(
        self,
        voiceprint: Voiceprint | None,
        samples: Samples,
        policy: Policy,
        *,
        text: str | None = None,
        cohort: Cohort | None = None,
        watch_list: Gallery | None = None,
        earlier: Sequence[bytes] = (),
    ) -> Verdict:
        """One trial on a whole recording."""
        if text is not None:
            lexicon.require_known_words(text, policy.language)
        session = self.session(voiceprint, policy, cohort=cohort, watch_list=watch_list, earlier=earlier)
        return decide_once(session, hear_recording(samples), text)

    def gallery(self, voiceprints: Mapping[str, Voiceprint]) -> Gallery:
        return Gallery.of({name: self._own(voiceprint) for name, voiceprint in voiceprints.items()})

    def identify(
        self, samples: Samples, gallery: Gallery, top: int = 5, *, cohort: Cohort | None = None
    ) -> list[tuple[str, float]]:
        """The likeliest speakers with their log likelihood ratios; none if there is no speech."""
        return self.rank(hear_recording(samples), gallery, top, cohort=cohort)

    def rank(
        self, heard: Utterance, gallery: Gallery, top: int, *, cohort: Cohort | None = None
    ) -> list[tuple[str, float]]:
        """`identify`, for speech that `hear_recording` has heard already."""
        if not gallery or not heard.speech_s:
            return []
        scores = GalleryScorer(self.fusion, gallery, cohort).compute_llrs(heard)
        return [(gallery.names[place], float(scores[place])) for place in np.argsort(-scores)[:top]]

    def watched(self, takes: Sequence[Take], watch_list: Gallery, *, cohort: Cohort | None = None) -> str | None:
        """The voice on the watch list that an enrolment's speech matches, in pieces as long as a call's answers."""
        if not watch_list:
            return None
        speech = np.concatenate([take.speech for take in takes])[: _WATCHED_PIECES * _WATCHED_PIECE]
        answers = map(hear, np.array_split(speech, max(round(len(speech) / _WATCHED_PIECE), 1)))
        search = GalleryScorer(self.fusion, watch_list, cohort)
        return next(filter(None, (search.find_match(heard) for heard in answers if heard.speech_s)), None)


def decide_once(session: Session, heard: Utterance, text: str | None) -> Verdict:
    """A recording cannot be asked again, and since all of it is there, it is judged whole."""
    session.begin_answer(text)
    session.judge(Checkpoint("end", heard))
    verdict = session.verdict
    assert verdict is not None
    if verdict.ask is None:
        return verdict
    if verdict.ask == "more":
        return replace(verdict, decision="not_enough_speech", ask=None)
    return replace(verdict, decision="reject", ask=None, trials=1)
