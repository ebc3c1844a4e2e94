from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent
from ivr.transports.stream import CATCH_UP_EVENTS, FRAME_BYTES, IDLE_FRAMES, MAX_BACKLOG_EVENTS, StreamLine

FRAME = bytes(FRAME_BYTES)


def new_line():
    return StreamLine(CallInfo("test"))


def drain(line):
    events = []
    while more := line.read():
        events += more
    return events


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([0, 2, 160, 320, 480, 640, 6400]), max_size=30), st.randoms(use_true_random=False))
def test_no_sample_is_lost_or_doubled_when_the_packet_size_changes(sizes, random):
    line, sent, heard = new_line(), b"", []
    for size in sizes:
        piece = random.randbytes(size // 40).ljust(size, b"\x01")
        sent += piece
        line.hear(piece)
        if random.random() < 0.5:
            heard += line.read()
    heard += drain(line)
    assert heard == [sent[at : at + FRAME_BYTES] for at in range(0, len(sent) - FRAME_BYTES + 1, FRAME_BYTES)]


def test_a_burst_is_handed_out_in_order_over_several_reads():
    line = new_line()
    line.hear(FRAME * 100)
    line.hear_key("5")
    line.lose("hangup")
    assert len(line.read()) == CATCH_UP_EVENTS
    assert drain(line) == [FRAME] * (100 - CATCH_UP_EVENTS) + [DtmfEvent("5"), HangupEvent("hangup")]


def test_a_flood_ends_the_line_and_is_not_kept():
    line = new_line()
    for _ in range(3 * MAX_BACKLOG_EVENTS):
        line.hear(FRAME)
    assert drain(line) == [HangupEvent("error")]


def test_a_flood_of_messages_with_nothing_in_them_ends_the_line_too():
    line = new_line()
    for _ in range(MAX_BACKLOG_EVENTS + 1):
        line.hear(b"")
    assert drain(line) == [HangupEvent("error")]


def test_a_long_call_at_twice_the_pace_is_no_flood():
    line = new_line()
    for _ in range(3 * MAX_BACKLOG_EVENTS):
        line.hear(FRAME * 2)
        assert line.read() == [FRAME, FRAME]


def test_a_peer_that_vanishes_times_out_once():
    line = new_line()
    events = [event for _ in range(IDLE_FRAMES - 1) for event in line.read()]
    line.hear(FRAME)
    events += [event for _ in range(IDLE_FRAMES) for event in line.read()]
    assert events == [FRAME]
    assert [event for _ in range(2 * IDLE_FRAMES) for event in line.read()] == [HangupEvent("timeout")]


def test_what_is_not_a_key_is_dropped():
    line = new_line()
    for key in ("f", "", "12", "\n", "#"):
        line.hear_key(key)
    assert drain(line) == [DtmfEvent("#")]
