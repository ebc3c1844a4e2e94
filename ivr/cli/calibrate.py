"""`ivr calibrate` and `ivr encoder`: fit the engine to a site."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivr.cli import options
from ivr.cli.context import actor, opened, progress_bar

if TYPE_CHECKING:
    from engine.voices.site_config import Site
    from ivr.backend import Backend

app = typer.Typer()
encoder = typer.Typer(help="Show or change the pretrained speaker encoder.", no_args_is_help=True)
app.add_typer(encoder, name="encoder")


def _switch(backend: Backend, site: Site | None, as_json: bool) -> None:
    with progress_bar("Rebuilding voiceprints") as advance:
        backend.model_selector.switch_model(site, actor(), advance)
    _describe(backend, as_json)


def _describe(backend: Backend, as_json: bool) -> None:
    site, engine = backend.site, backend.engine
    description = {
        "model": engine.model_id,
        "encoder": site.encoder.name if site and site.encoder else None,
        "encoder_share": engine.fusion.encoder_share if engine.fusion.encoder else None,
        "status": backend.model_selector.get_status().description,
        "calibration": "site" if site and site.refit and site.refit.model_id == engine.model_id else "shipped",
        "lowest_false_accept_rate": engine.fusion.calibration.thresholds[0][0],
    }
    options.report(description, as_json)


@app.command()
def calibrate(
    enrolment: Annotated[Path | None, typer.Argument(metavar="[ENROL.csv]", help="As for evaluate.")] = None,
    trials: Annotated[
        Path | None, typer.Argument(metavar="[TRIALS.csv]", help="With labels; best from other days.")
    ] = None,
    marked: Annotated[bool, typer.Option("--marked", help="Use the kept calls that are marked, not lists.")] = False,
    system: options.System = None,
    data: options.Data = None,
    as_json: options.Json = False,
) -> None:
    """Refit scores and thresholds on your own labelled calls, and switch every node to them."""
    from engine import Site
    from engine.errors import InputError
    from engine.evaluation.site_calibration import fit_site_calibration
    from ivr.cdr.labelled_trials import marked_trials
    from ivr.files.trial_lists import read_labelled

    if enrolment if marked else not trials:
        raise InputError("give either ENROL.csv and TRIALS.csv, or --marked")
    settings = options.load_settings(data, system)
    listed = read_labelled(enrolment, trials) if enrolment and trials else None
    with opened(data, system, create=not marked) as backend:
        speech = listed or marked_trials(backend.evidence)
        site = replace(backend.site or Site(system=settings.system), system=settings.system, refit=None)
        with progress_bar("Calibrating") as advance:
            fitted = fit_site_calibration(backend.load_engine(site), speech, advance)
        _switch(backend, replace(site, refit=fitted), as_json)


@encoder.command()
def add(
    name: Annotated[
        str, typer.Argument(metavar="NAME_OR_PATH", help="campplus, OWNER/REPO[/FILE], a file or a folder.")
    ],
    speech: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="A folder with enrol.csv and trials.csv, or a LibriSpeech folder; may be repeated. "
            "The weight of an encoder other than CAM++ is measured on it. [default: on the enrolled speakers]",
        ),
    ] = None,
    system: options.System = None,
    data: options.Data = None,
    as_json: options.Json = False,
) -> None:
    """Weigh an encoder, rebuild every voiceprint, and only then switch over."""
    from engine import Engine
    from engine.errors import InputError
    from ivr.files.trial_lists import read_speech

    settings = options.load_settings(data, system)
    if not Engine.load(settings.system).fusion.takes_cohort:
        raise InputError(f"an encoder counts through the site's cohort, and the system {settings.system} takes none")
    with opened(data, system, create=True) as backend:
        site = backend.model_selector.prepare_encoder(name, map(read_speech, speech or ()))
        _switch(backend, site, as_json)


@encoder.command()
def show(system: options.System = None, data: options.Data = None, as_json: options.Json = False) -> None:
    """Say which model, encoder and calibration are in use."""
    with opened(data, system) as backend:
        _describe(backend, as_json)


@encoder.command()
def remove(system: options.System = None, data: options.Data = None, as_json: options.Json = False) -> None:
    """Go back to the built-in scorers and the shipped calibration."""
    with opened(data, system) as backend:
        _switch(backend, None, as_json)
