"""Steps that establish who the caller is by other means than the voice, or remove a voice."""

from typing import ClassVar

from ivr.dialplan.call import Call
from ivr.dialplan.call.threads import off_loop
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.step import Exits, ProofMethod, ProofRule, Step
from ivr.dialplan.templates import Filled
from ivr.speakers import Proof


class Prove(Step):
    """Done if `POST /calls` named this speaker as `proven`, or if `code` is their one-use code."""

    shorthand = "speaker"
    outcomes = (Outcome.DONE, Outcome.FAILED)
    optional_outcomes = (Outcome.ERROR,)

    speaker: Filled
    code: Filled | None = None
    """Checked here, and used up by the step that it is proof for."""

    def disclosed(self) -> tuple[str, ...]:
        return self.speaker.variables

    def proves(self, outcome: str) -> ProofRule | None:
        return ProofRule(self.speaker, ProofMethod.PROVE) if outcome == Outcome.DONE else None

    async def run(self, call: Call, exits: Exits) -> Outcome:
        speaker = self.speaker.fill(call.variables)
        vouched = call.proofs.vouched
        code = self.code and self.code.fill(call.variables)
        proof = vouched if vouched is not None and vouched.speaker == speaker else None
        if proof is None and speaker and code:
            proof = await off_loop(call.speakers.codes.check, speaker, code, call.actor)
        call.draft.remark(reason=None if proof else "no_proof")
        if proof is None:
            return Outcome.FAILED
        call.proofs.by_speaker[speaker] = proof
        return Outcome.DONE


class Removal(Step):
    shorthand = "speaker"
    optional_outcomes = (Outcome.ERROR,)
    result_flag: ClassVar[str]

    speaker: Filled

    def needs_proof(self) -> ProofRule | None:
        return ProofRule(self.speaker, ProofMethod.PROVE | ProofMethod.VOICE)

    def remove(self, call: Call, speaker: str, proof: Proof) -> None:
        raise NotImplementedError

    async def run(self, call: Call, exits: Exits) -> Outcome:
        speaker = self.speaker.fill(call.variables)
        await call.eavesdropping.end()
        await off_loop(self.remove, call, speaker, call.proofs.require(speaker))
        call.draft.remark(speaker=speaker)
        call.draft.flag(self.result_flag)
        return Outcome.DONE


class OptOut(Removal):
    """Erase the speaker's voice and remember that they want no voice verification."""

    result_flag = "opted_out"

    def remove(self, call: Call, speaker: str, proof: Proof) -> None:
        call.speakers.enrolments.opt_out(speaker, proof=proof, actor=call.actor)


class Delete(Removal):
    """Erase the speaker's voice. They can enrol again."""

    result_flag = "deleted"

    def remove(self, call: Call, speaker: str, proof: Proof) -> None:
        call.speakers.enrolments.erase(speaker, proof=proof, actor=call.actor)
