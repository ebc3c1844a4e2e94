"""What a call has established about who its caller is."""

from dataclasses import dataclass, field

from ivr.media.errors import CallAbortedError
from ivr.speakers import Proof


@dataclass(slots=True)
class Proofs:
    vouched: Proof | None
    """What an authenticated `POST /calls` said. It counts only once a `prove` step has taken it up."""
    by_speaker: dict[str, Proof] = field(default_factory=dict)
    confirmed: set[str] = field(default_factory=set)
    """The speakers whose second factor a look-up has checked. That allows learning, and nothing else."""
    newcomers: set[str] = field(default_factory=set)
    """The speakers whose one-use code a look-up has checked. That allows a first enrolment, and nothing else."""

    def clear(self) -> None:
        self.newcomers.clear()
        self.by_speaker.clear()
        self.confirmed.clear()

    def second_factor(self, speaker: str) -> Proof | None:
        """What shows who the caller is, apart from their voice. A look-up comes first, since it spends no code."""
        proof = Proof("lookup", speaker) if speaker in self.confirmed else self.by_speaker.get(speaker)
        return None if proof is None or proof.kind == "voice" else proof

    def require(self, speaker: str, *, first_enrolment: bool = False) -> Proof:
        """`ivr check` refuses a plan that could get here with no proof. This stops the call if one does anyway."""
        if first_enrolment and speaker in self.newcomers:
            return Proof("site_secret", speaker)
        if speaker not in self.by_speaker:
            raise CallAbortedError("no_proof")
        return self.by_speaker[speaker]
