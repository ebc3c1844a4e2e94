"""`ivr replay`."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import urlsplit

import typer

from engine.errors import InputError
from ivr.cli.options import Json, report, table
from ivr.transports.kinds import OWN_PORT

app = typer.Typer()


@app.command()
def replay(
    source: Annotated[
        Path,
        typer.Argument(metavar="SCENARIO", help="A scenario in YAML, a folder of recordings, or a packet capture."),
    ],
    target: Annotated[
        str,
        typer.Option(
            metavar="URL",
            help="sip:PLAN@HOST:PORT, audiosocket://HOST:PORT, or webrtc+http://, asterisk+ws:// or twilio+http:// "
            "with the HTTP port.",
        ),
    ],
    api: Annotated[
        str | None, typer.Option(metavar="URL", envvar="IVR_API", help="The HTTP API. Its key is $IVR_API_KEY.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the results. [default: replay-TIME]")] = None,
    again: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Place only the calls that went wrong in that earlier run.")
    ] = None,
    compare_with: Annotated[
        Path | None, typer.Option("--compare", metavar="DIR", help="Set the figures beside that earlier run's.")
    ] = None,
    find_limit: Annotated[
        bool, typer.Option("--find-limit", help="Find the most calls at once that meet the thresholds.")
    ] = False,
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LIMIT", help="Such as failed=1% or decision_p99_ms=500.")
    ] = None,
    plan: Annotated[str | None, typer.Option(metavar="NAME", help="The plan or number to dial.")] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="left|right", help="The caller's side of a folder's stereo recordings.")
    ] = None,
    only_to: Annotated[
        str | None, typer.Option(metavar="NUMBER|IP", help="Take only the captured calls that went there.")
    ] = None,
    processes: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="Processes that place calls. [default: as needed]")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", help="Calls at once, or the most that --find-limit tries.")
    ] = None,
    rate: Annotated[float | None, typer.Option(metavar="N", help="New calls a second.")] = None,
    ramp: Annotated[float | None, typer.Option(metavar="SECONDS", help="Time to reach the full load.")] = None,
    duration: Annotated[float | None, typer.Option(metavar="SECONDS", help="Go round the list for this long.")] = None,
    count: Annotated[int | None, typer.Option(metavar="N", help="Go round the list for this many calls.")] = None,
    loss: Annotated[str | None, typer.Option(metavar="SHARE", help="RTP packets to drop, as 0.03 or 3%.")] = None,
    jitter: Annotated[float | None, typer.Option(metavar="MS", help="The most that a packet is delayed.")] = None,
    reorder: Annotated[str | None, typer.Option(metavar="SHARE", help="RTP packets to swap.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Fixes the order, arrivals and losses.")] = None,
    as_json: Json = False,
) -> None:
    """Place recorded calls, check their outcomes and report.

    A folder or a capture needs no scenario, and measures load and not verdicts. Options override the scenario. Exits
    with 1 if a threshold is not met.
    """
    from ivr import logs
    from ivr.event_loop import run_in_real_time
    from ivr.replay import run
    from ivr.replay.call_runner import Destination
    from ivr.replay.comparison import compare, read_earlier
    from ivr.replay.report import PAGE, RESULTS, SUMMARY, printed_tables, verdict_line, write_report
    from ivr.replay.workload import gather, lists_of, scenario_for

    logs.configure("warning")
    if find_limit and (rate or count or again):
        raise InputError("--find-limit chooses the load itself, so it does not go with --rate, --count or --again")
    scenario, document = scenario_for(source)
    load = {"concurrency": concurrency, "rate": rate, "ramp_s": ramp, "duration_s": duration, "count": count}
    network = {"loss": loss, "jitter_ms": jitter, "reorder": reorder}
    others = {"seed": seed, "plan": plan, "channel": channel, "only_to": only_to}
    scenario = scenario.overridden(load, network, threshold or (), **others)
    out = out or Path(time.strftime("replay-%Y%m%d-%H%M%S"))
    earlier_results = again / RESULTS if again else None
    if (out / RESULTS).resolve() in (
        path.resolve() for path in (*lists_of(scenario, document), earlier_results) if path
    ):
        raise InputError(f"{out / RESULTS} is an input of this run; give --out another folder")
    earlier = compare_with and read_earlier(compare_with / SUMMARY if compare_with.is_dir() else compare_with)
    destination = Destination(
        scenario=scenario,
        target=target,
        api_url=api or _api_beside(target),
        key=os.environ.get("IVR_API_KEY") or None,
        twilio_token=os.environ.get("IVR_TWILIO_AUTH_TOKEN"),
    )

    # A capture's audio is kept in a private folder, which is removed even if we are told to stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory(prefix="ivr-replay-") as scratch:
        workload = gather(scenario, document, earlier_results, Path(scratch))
        if not workload.cases:
            report({"passed": True, "calls": 0}, as_json, f"No call went wrong in {earlier_results}.")
            return
        workload.notes += destination.notes(workload.cases)
        destination = replace(destination, background=workload.background)
        summary = run_in_real_time(run.replay(workload, destination, out, processes=processes, find_limit=find_limit))
    summary["out"] = str(out)
    if earlier:
        summary |= {"compared_with": str(compare_with), "comparison": compare(earlier, summary)}
    write_report(out, f"Replay of {source.resolve().name}", summary)
    files = f"{SUMMARY}, {PAGE} and a folder for each level" if find_limit else f"{RESULTS}, {SUMMARY} and {PAGE}"
    ending = [*summary["notes"], verdict_line(summary), f"{files} are in {out}"]
    report(summary, as_json, "\n\n".join([*map(table, printed_tables(summary)), "\n".join(ending)]))
    if not summary["passed"]:
        raise typer.Exit(1)


def _api_beside(target: str) -> str | None:
    """A transport that is carried by HTTP shares the API's port."""
    from ivr.transports.dial import transport_of

    if transport_of(target) in OWN_PORT:
        return None
    parts = urlsplit(target)
    return parts._replace(scheme="https" if parts.scheme.endswith(("https", "wss")) else "http").geturl()
