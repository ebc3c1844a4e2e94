"""`ivr evaluate`: error rates on trial lists."""

from pathlib import Path
from typing import Annotated

import typer

from ivr.cli import options
from ivr.cli.context import opened, progress_bar

app = typer.Typer()


@app.command()
def evaluate(
    enrolment: Annotated[Path, typer.Argument(metavar="ENROL.csv", help="speaker, audio; channel, start, end, text.")],
    trials: Annotated[Path, typer.Argument(metavar="TRIALS.csv", help="The same, and a label: target or nontarget.")],
    scores: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write each score and decision.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a page of plots.")] = None,
    false_accept_rate: Annotated[float, typer.Option(help="The share of impostors' calls to let in.")] = 0.01,
    language: options.Language = "en",
    system: options.System = None,
    data: options.Data = None,
    as_json: options.Json = False,
) -> None:
    """Measure error rates on trial lists, with the site's encoder and calibration. Nobody is stored."""
    from engine.errors import InputError
    from engine.evaluation import trials as running
    from engine.evaluation.summary import summarise
    from engine.policy import Policy
    from engine.verifier import Engine
    from ivr.backend import Backend
    from ivr.files.lists import read_list, write_list
    from ivr.files.trial_lists import trial_set_of

    policy = Policy(false_accept_rate=false_accept_rate, language=language)
    rows = read_list(trials)
    for output in (scores, report):
        options.check_output(output, enrolment, trials)
    if report and {row.target for row in rows} != {True, False}:
        raise InputError(f"{trials}: a report needs a label column with both target and nontarget trials")
    trial_set = trial_set_of(read_list(enrolment), rows, policy.language)
    settings, engine = options.load_settings(data, system), None
    if Backend.has_store(settings):
        with opened(data, system) as backend:
            if (site := backend.site) and site.system == settings.system:
                engine = backend.engine
    engine = engine or Engine.load(settings.system)
    with progress_bar("Scoring") as advance:
        evaluation = running.evaluate(engine, trial_set, policy, progress=advance)
    verdicts = (outcome.verdict for outcome in evaluation.trials)
    scored = [{**row.cells, "score": v.score, "decision": v.decision} for row, v in zip(rows, verdicts, strict=True)]
    if scores:
        write_list(scores, scored)
    summary = summarise(evaluation, engine, policy)
    if report:
        from ivr.report.evaluation import write_evaluation

        write_evaluation(report, str(trials), evaluation, summary)
    unlabelled = rows[0].target is None and not scores
    options.report(scored if unlabelled else summary, as_json)
