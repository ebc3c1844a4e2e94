"""Write the decision table into the manual: `python -m scripts.draw_decisions`, from the repository's root."""

import re
from pathlib import Path

from ivr.speakers.decisions import TABLE, DecisionRule

PAGE = Path("docs/dialplan.md")
_HEADING = "| When | `decision` | `reason` | Lock-out | Proof | Flag |\n|---|---|---|---|---|---|\n"


def _line(row: DecisionRule) -> str:
    proof = {True: "yes", False: "no", None: "no" if row.decision else ""}[row.proves]
    decision, reason, flag = (f"`{word}`" if word else "" for word in (row.decision, row.reason, row.flag))
    return f"| {' | '.join([row.description, decision, reason, row.lock or '', proof, flag])} |\n"


def drawn() -> str:
    return _HEADING + "".join(map(_line, TABLE)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(re.sub(rf"{re.escape(_HEADING)}(\|.*\n)*\n", drawn(), PAGE.read_text("utf-8")), "utf-8")
