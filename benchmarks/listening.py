"""How `listen` does over whole calls: impostors let in, changes of voice caught, and genuine calls revised.

python -m benchmarks.listening EVAL_FOLDER/other-day [MINUTES]

A call is one reader's speech from another session than their enrolment's. An impostor has the claimed reader's sex,
and is not in the cohort. A long call is made of windows drawn at random from the recording, since that is under a
minute long. Everybody but those on the call is on the watch list.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tables import markdown
from engine import Engine, Policy
from engine.asr.utterance_stream import AnswerStream, hear
from engine.audio import RATE, read_audio
from engine.deciding.alpha_spending import AlphaSpendingSchedule, first_rate
from engine.deciding.speaker_change import WINDOW_S, ContinuousVerifier
from engine.evaluation.trials import cohort_of, enrol_all
from engine.listener import speech_of
from ivr.dialplan.steps.listening import TRIAL_SPEECH_S
from ivr.files.lists import read_list
from ivr.files.trial_lists import trial_set_of

POLICY = Policy("free")
WINDOW, TRIAL = round(WINDOW_S * RATE), round(TRIAL_SPEECH_S * RATE)
LONG_CALLS = 60
rng = np.random.default_rng(0)


class Reader:
    def __init__(self, speech):
        self.windows = [hear(speech[at : at + WINDOW]) for at in range(0, len(speech) - WINDOW + 1, WINDOW)]
        self.trials = []
        for at in (0, TRIAL):
            answer = AnswerStream(POLICY.needed_s)
            answer.feed(speech[at : at + TRIAL].tobytes())
            answer.mark("end")
            self.trials.append(list(answer.looks()))

    def drawn(self, minutes):
        return [self.windows[place] for place in rng.integers(len(self.windows), size=round(minutes * 60 / WINDOW_S))]


class Call:
    """The first verdict is made at once, on the `reader`. `hear` gives what follows."""

    def __init__(self, site, account, reader, on_call=(), watched=None):
        engine, voiceprints, cohort = site
        for name in {account, *on_call}:
            cohort = cohort.without(name)
        listed = {name: one for name, one in voiceprints.items() if name == watched or name not in {account, *on_call}}
        alarms, rate = AlphaSpendingSchedule(), first_rate(engine.fusion.calibration, POLICY.false_accept_rate)
        policy = replace(POLICY, false_accept_rate=rate, alarm_share=alarms.take())
        session = engine.session(voiceprints[account], policy, cohort=cohort, watch_list=engine.gallery(listed))
        used, opening = 0, reader.trials[0][-1].heard
        for looks in reader.trials:
            session.begin_answer()
            heard = next(look.heard for look in looks if session.judge(look) or session.verdict)
            used += len(heard.frames.samples.ravel())
            if session.verdict.decision:
                break
        self.first = self.ever = session.verdict.decision == "accept"
        self.flagged, self.lost = session.verdict.watched, False
        self.rest = reader.windows[-(-used // WINDOW) :]
        self.following = ContinuousVerifier(
            engine.fusion,
            POLICY,
            claim=session.claim,
            watch_list=session.watch_list,
            alarms=alarms,
            accepted=self.first,
            spent_rate=rate,
        )
        self.following.begin_with(heard if self.first else opening, policy.alarm_share)

    def hear(self, windows):
        """The seconds of speech up to the first revision, or None."""
        revised = []
        for count, window in enumerate(windows, 1):
            if (verdict := self.following.hear(window)) and (verdict.decision or verdict.watched):
                revised.append(count * WINDOW_S)
                self.ever |= verdict.decision == "accept"
                self.lost |= verdict.decision == "reject" and not verdict.watched
                self.flagged = self.flagged or verdict.watched
        return min(revised, default=None)


def some(pairs, count):
    return [pairs[place] for place in rng.permutation(len(pairs))[:count]]


def measure(site, readers, pairs, minutes):
    counts, waits = defaultdict(list), defaultdict(list)
    for account, other in pairs:
        call = Call(site, account, readers[other], [other])
        call.hear(call.rest)
        counts["Impostors accepted at the first verdict"].append(call.first)
        counts["Impostors accepted at any time"].append(call.ever)
        counts["Innocent calls flagged by the watch list"].append(bool(call.flagged))
    for account, _ in some([pair for pair in pairs if pair[0] in readers], LONG_CALLS):
        rivals = [other for claimed, other in pairs if claimed == account]
        gang = list(rng.permutation(rivals)[:4])
        call = Call(site, account, readers[gang[0]], gang)
        call.hear([window for other in gang * 2 for window in readers[other].drawn(minutes / 8)])
        counts[f"Four impostors in turn for {minutes:g} minutes: accepted at any time"].append(call.ever)
        counts["The same calls: flagged by the watch list"].append(bool(call.flagged))
    for account, reader in readers.items():
        call = Call(site, account, reader)
        counts["Genuine calls accepted at the first verdict"].append(call.first)
        if call.first:
            call.hear(call.rest)
            counts["Of those, accept taken away in the rest of the recording"].append(call.lost)
            call.hear(reader.drawn(minutes))
            counts[f"Of those, accept taken away in {minutes:g} more minutes"].append(call.lost)
    for place, (account, other) in enumerate(some([pair for pair in pairs if pair[0] in readers], 200)):
        own, stranger = readers[account], readers[other]
        call = Call(site, account, own, [other])
        if call.first and call.hear(call.rest[: place % 5]) is None:
            waits["Somebody else takes over: accept taken away"].append(call.hear(stranger.windows))
            if not call.following.accepted:
                waits["The speaker then returns: accepted again"].append(call.hear(own.windows[::-1]))
        call = Call(site, account, stranger, [other])
        if not call.first and call.hear(call.rest[: place % 5]) is None:
            waits["The speaker takes over from somebody else: accepted"].append(call.hear(own.windows))
        call = Call(site, account, stranger, [other], watched=other)
        call.hear(call.rest)
        counts["A watched voice speaks from the start: flagged"].append(call.flagged == other)
        call = Call(site, account, own, [other], watched=other)
        call.hear([*call.rest[: place % 5], *stranger.windows])
        counts["A watched voice takes over: flagged"].append(call.flagged == other)
    for name, values in counts.items():
        yield [name, f"{sum(values)} of {len(values)}", f"{np.mean(values):.1%}", ""]
    for name, values in waits.items():
        seconds = [value for value in values if value is not None]
        spread = "{:.0f} s, {:.0f} s".format(*np.percentile(seconds, [50, 90])) if seconds else ""
        yield [name, f"{len(seconds)} of {len(values)}", f"{len(seconds) / len(values):.1%}", spread]


def cost(site, account, speech):
    """The CPU time that following takes for each second of speech, with the network's."""
    call, began_s = Call(site, account, Reader(speech)), time.process_time()
    call.hear(hear(speech[at : at + WINDOW]) for at in range(0, len(speech) - WINDOW + 1, WINDOW))
    return (time.process_time() - began_s) / (len(speech) / RATE)


if __name__ == "__main__":
    folder, engine = Path(sys.argv[1]), Engine.load()
    voiceprints = enrol_all(engine, trial_set_of(read_list(folder / "enrol.csv"), []).enrolment)
    site, rows = (engine, voiceprints, cohort_of(engine, voiceprints)), read_list(folder / "trials.csv")
    owners = {row.clip.path: row.speaker for row in rows if row.target}
    speech = {name: speech_of(read_audio(path)) for path, name in owners.items()}
    readers = {name: Reader(said) for name, said in speech.items()}
    pairs = sorted({(row.speaker, owners[row.clip.path]) for row in rows if not row.target and row.clip.path in owners})
    table = list(measure(site, readers, pairs, float(sys.argv[2]) if sys.argv[2:] else 10))
    print(markdown(["Calls", "Count", "Share", "Speech until then: median, 90%"], table))
    print(f"\nFollowing takes {1000 * cost(site, *next(iter(speech.items()))):.1f} ms of CPU for a second of speech.")
