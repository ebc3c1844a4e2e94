"""Where a server's CPU goes, by py-spy's samples of its running threads."""

import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

SAMPLES_PER_S = 47
"""Out of step with the 20 ms clock."""
LOOP = "The event loop and hand-overs between threads"
PARTS = {
    "Media: sockets, packets and codecs": (
        r"ivr/(transports/(rtp/|sip/media|stream|audiosocket|webrtc/(peer|media|aiortc_bypass|rtcp))|frames)"
        r"|/(aiortc|aioice|pylibsrtp)/"
    ),
    "Signalling": r"ivr/transports/",
    "The clock and each line's tick": r"ivr/media/(clock|channel|player)",
    "The listener": r"engine/listener/",
    "Engine: spectra and the network": r"engine/frontend/(network|features)",
    "Engine: the text check": r"engine/asr/(?!utterance)",
    "Engine: the encoder": r"engine/scorers/encoder",
    "The store": r"ivr/(store|speakers|cdr)/|/sqlalchemy/",
    "Engine: scorers and fusion": r"/engine/",
    "The HTTP API": r"ivr/api/|/(fastapi|starlette|uvicorn)/",
    "The dialplan and the log": r"ivr/(media/|dialplan/|server/call_router)",
}


def part_of(stack):
    """A sample belongs to the innermost frame that some part claims."""
    for frame in reversed(stack.split(";")):
        for part, files in PARTS.items():
            if re.search(files, frame):
                return part
    return LOOP


@contextmanager
def sampling(pid, folder):
    """Gives a Counter that has each part's samples after the block, or none without py-spy. It never pauses `pid`."""
    counts, stacks = Counter(), Path(folder, f"stacks-{pid}")
    program = shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")
    if program is None:
        print("There will be no profile: pip install py-spy", file=sys.stderr)
        yield counts
        return
    options = ["--nonblocking", "--full-filenames", "--format", "raw", "--rate", str(SAMPLES_PER_S)]
    spy = subprocess.Popen([program, "record", "--pid", str(pid), "-o", stacks, *options], stdout=subprocess.DEVNULL)
    try:
        yield counts
    finally:
        spy.send_signal(signal.SIGINT)
        spy.wait()
    for line in stacks.read_text().splitlines() if stacks.exists() else ():
        stack, _, count = line.rpartition(" ")
        counts[part_of(stack)] += int(count)
