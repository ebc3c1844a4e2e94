"""A line is read only every few frames, and a caller must not wait the longer for that."""

import numpy as np
import pytest

from engine.listener import Listener, Pause, SpeechAudio, SpeechEnd
from ivr.demo.voices import ALICE
from ivr.frames import frames_of
from ivr.media.channel import FRAMES_TOGETHER, Channel
from ivr.simulation.memory_line import MemoryLine
from ivr.transports.call_leg import CallInfo


class Sink:
    complete, speech, pauses = False, b"", 0

    def feed(self, pcm):
        self.speech += pcm

    def pause(self):
        self.pauses += 1


@pytest.mark.parametrize("lead", range(FRAMES_TOGETHER))
async def test_a_pause_and_an_end_are_found_in_the_very_frame_that_brings_them(lead):
    frames = frames_of(np.pad(ALICE.digits("4820"), (160 * lead, 160 * 150)))
    listener = Listener()
    heard = [(at, event) for at, frame in enumerate(frames) for event in listener.hear(frame.pcm)]

    (line, far_end), sink, states, reads = MemoryLine.pair(CallInfo("test")), Sink(), [], []
    read = line.read
    line.read = lambda frames: reads.append(frames) or read(frames)
    channel = Channel(line)
    with channel.listening(sink, listener.pause_s):
        for frame in frames:
            far_end.send(frame)
            channel.tick()
            states.append((sink.pauses, channel.speaking))
    assert [states.index((1, True)), states.index((1, False))] == [
        at for at, event in heard if isinstance(event, Pause | SpeechEnd)
    ]
    assert sink.speech == b"".join(event for _, event in heard if isinstance(event, SpeechAudio))
    assert max(reads) == FRAMES_TOGETHER
    assert len(reads) < len(frames) / 3
