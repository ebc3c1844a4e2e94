"""Write a store and its backup as a test fixture that every later version must open.

Run `python scripts/write_store_fixture.py VERSION` once for each release that changes the stored format. The speakers
are the synthetic demo voices, and the master key in the archive protects nothing else.
"""

import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from engine import Take
from engine.deciding.verdict import Verdict
from engine.listener import speech_of
from engine.policy import Policy
from ivr.backend import Backend
from ivr.cdr.builder import AnswerRecord
from ivr.demo.voices import ALICE, BOB
from ivr.result import Result
from ivr.settings import Settings
from ivr.speakers import Proof, takes_from
from ivr.transports.call_leg import CallInfo, RtpStats

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "tests/ivr/store/released_data"
ACTOR = "cli:release"
DIGITS = "92740163"


def add_speakers(backend: Backend) -> None:
    recordings = ALICE.enrolment()[:5]
    digits = takes_from([one.samples for one in recordings], [one.text for one in recordings])
    phrase = takes_from(ALICE.passphrases("enrol")[:3])
    for speaker, takes in (("007", digits[:3]), ("008", digits[3:]), ("phrase", phrase)):
        proof = Proof("operator", speaker)
        backend.enrolments.enrol(speaker, takes, proof=proof, consent="form 7", actor=ACTOR, passphrase=takes is phrase)
    backend.attempts.verify("phrase", ALICE.passphrases()[0], actor=ACTOR)
    watched = takes_from([one.samples for one in BOB.enrolment()[:3]])
    backend.watch_list.add("fraudster", watched, reason="case 12", actor=ACTOR)
    backend.watch_list.clear("fraudster", "phrase", ACTOR)
    backend.enrolments.opt_out("gone", proof=Proof("operator", "gone"), actor=ACTOR)
    for _ in range(5):
        backend.attempts.finish(backend.attempts.begin("guessed", Policy(), actor=ACTOR), Verdict("reject"))


def adapt_voiceprint(backend: Backend) -> None:
    attempt = backend.attempts.begin("007", Policy(), actor="call:call-0")
    attempt.session.begin_answer(DIGITS)
    attempt.session.feed(speech_of(ALICE.digits(DIGITS)).tobytes())
    attempt.session.end_answer()
    attempt.engine.advance([attempt.session])
    ruling = backend.attempts.finish(attempt, attempt.session.verdict)
    if not backend.learning.learn(attempt, ruling, proof=Proof("lookup", "007"), call_id="call-0"):
        sys.exit(f"the voiceprint was not adapted: the decision is {ruling.decision}")


def add_calls(backend: Backend) -> None:
    backend.calls.save(Result("call-1", "pbx-1", "007", "accept", flags=("watch_list",)))
    record = backend.calls.new_record("call-3", "bank", CallInfo("sip", "pbx-3", "+15550100111", "8005550199"))
    backend.calls.begin(record)
    backend.calls.name_speaker("call-3", "phrase", ACTOR)
    answer = AnswerRecord(
        step="voice", at_s=9.0, speech_s=3.5, threshold=2.0, speaker="007", mode="digits", outcome="reject", score=-6.0
    )
    record.add_answer(answer, Take.of_recording(BOB.digits(DIGITS), DIGITS))
    record.add_step("voice", "reject", 9.5)
    record.end("plan", 12.0, RtpStats(600, 6, 1.5))
    backend.calls.save(Result("call-3", "pbx-3", "007", "reject", plan="bank"), record)
    backend.evidence.mark("call-3", "fraud", ACTOR)


def fill_store(backend: Backend) -> dict[str, object]:
    """Write rows to every table. Return the secrets and the time, which a test cannot read back from the store."""
    add_speakers(backend)
    adapt_voiceprint(backend)
    add_calls(backend)
    backend.served_rates.announce({"bank": 0.01})
    backend.upkeep()
    return {
        "made_at": time.time(),
        "key": backend.keys.create("crm", ["results"], ACTOR),
        "code": backend.codes.issue("new", ACTOR).code,
        "token": backend.calls.order("bank", {"account": "007"}, "pbx-2", actor=ACTOR).call_id,
        "link": backend.links.make("call-3").token,
    }


def main(version: str) -> None:
    target = FIXTURE_DIRECTORY / f"{version}.tar.gz"
    if target.exists():
        sys.exit(f"{target} exists, and the fixture of a released version must not be regenerated")
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        settings = Settings.load(
            data=directory / "data",
            key_file=directory / "master.key",
            webhook_url="http://127.0.0.1:9",
            webhook_secret="-",
            evidence_retention_days=30,
        )
        if settings.database_url:
            sys.exit("unset IVR_DATABASE_URL")
        with Backend.open(settings) as backend:
            (directory / "facts.json").write_text(json.dumps(fill_store(backend)))
            backend.back_up(directory / "backup", ACTOR)
        with tarfile.open(target, "w:gz") as archive:
            archive.add(directory, ".")
    print(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
