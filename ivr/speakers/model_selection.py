"""Selects the site's encoder and calibration: by an operator's command, or by default on a new store."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import structlog

from engine import Site
from engine.errors import InputError
from engine.evaluation.encoder_weight import MAX_SPEAKERS, create_enrolment_trials, measure_encoder_weight
from engine.evaluation.trials import TrialSet
from ivr.files.encoder_files import install_encoder
from ivr.settings import NO_ENCODER, Settings
from ivr.speakers.active_rates import ServedRates
from ivr.speakers.engine_registry import EngineRegistry, Progress, lowest_rate_of
from ivr.speakers.sketch_index import SketchIndex
from ivr.store import Store, encoder_files, site_state
from ivr.store.audit import Audit

log = structlog.get_logger()

_ADD_HINT = "`ivr encoder add campplus` rejects fewer genuine callers"


@dataclass(frozen=True, slots=True)
class EncoderStatus:
    name: str | None
    """None while the built-in models serve alone."""
    is_pending: bool
    """Whether a server is still to install the default encoder."""
    description: str


class ModelSelector:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        models: EngineRegistry,
        index: SketchIndex,
        rates: ServedRates,
        audit: Audit,
    ) -> None:
        self._store = store
        self._database = store.database
        self._settings = settings
        self._models = models
        self._index = index
        self._rates = rates
        self._audit = audit

    def get_status(self) -> EncoderStatus:
        if (selected := self._models.stored_site()[1]) and selected.encoder:
            return EncoderStatus(selected.encoder.name, False, f"the encoder {selected.encoder.name} is in use")
        with self._database.read() as connection:
            state, error = site_state.get_encoder_state(connection)
        is_pending = state == "pending" and self._settings.encoder != NO_ENCODER and self._settings.system == "default"
        if not is_pending:
            detail = _ADD_HINT if self._settings.system == "default" else "no encoder is selected"
        elif error:
            detail = f"the encoder could not be installed, and `ivr serve` retries: {error}"
        else:
            detail = f"`ivr serve` installs the encoder {self._settings.encoder} in the background and switches to it"
        return EncoderStatus(None, is_pending, f"the built-in models are in use; {detail}")

    def prepare_encoder(self, name: str, trial_sets: Iterable[TrialSet] = ()) -> Site:
        """Install the encoder `name` in the data directory, and return the site configuration that uses it.

        The weight of an uncalibrated encoder is measured on `trial_sets`, or else on the enrolled speakers.
        """
        selected = Site(system=self._settings.system, encoder=install_encoder(name, self._settings.data))
        engine = self._models.load(selected)
        if engine.fusion.calibration.encoder_scale:
            return selected
        if not (trial_sets := list(trial_sets)):
            takes = {voice.name: self._models.takes(voice) for voice in self._models.sample(MAX_SPEAKERS)}
            trial_sets = create_enrolment_trials({speaker: found for speaker, found in takes.items() if found})
        return replace(selected, encoder_share=measure_encoder_weight(engine, trial_sets))

    def switch_model(
        self, selected: Site | None, actor: str, progress: Progress | None = None, *, only_if_pending: bool = False
    ) -> None:
        """Rebuild every voiceprint for the new model while the old one serves, then switch all nodes at once.

        With `only_if_pending`, nothing is switched if an operator or another node has selected a model meanwhile.
        """
        engine, encoder = self._models.load(selected), selected.encoder if selected else None
        self._rates.require_support(lowest_rate_of(engine))
        self._models.rebuild(engine, progress)
        SketchIndex(self._store, self._models).complete(engine)
        if encoder:
            encoder_files.save_file(self._database, encoder.sha256, encoder.path(self._settings.data))
        with self._database.write() as connection:
            version = site_state.hold(connection).model_version + 1
            if only_if_pending and site_state.get_encoder_state(connection)[0] != "pending":
                text = site_state.model(connection)[1]
                encoder_files.delete_others(connection, Site.from_json(text).encoder if text else None)
                return
            encoder_files.delete_others(connection, encoder)
            site_state.change(connection, model=selected and selected.to_json(), model_version=version)
            site_state.change(connection, encoder_state="selected", encoder_error=None)
            self._audit.record(connection, actor, "model_switched", None, engine.model_id)
        self._models.at_least(version)
        self._models.drop_others(engine)
        self._index.drop_others(engine)

    def log_startup_status(self) -> None:
        """Log which models serve. An upgraded site with no encoder gets a warning, at its first start only."""
        status, selected = self.get_status(), self._models.stored_site()[1]
        with self._database.write() as connection:
            site_state.hold(connection)
            if is_upgraded := site_state.get_encoder_state(connection)[0] == "upgraded":
                site_state.change(connection, encoder_state="selected")
        if is_upgraded and not status.name:
            log.warning(
                "new stores use an encoder by default, and this one keeps its choice", status=status.description
            )
        else:
            log.info("encoder status", status=status.description)
        if selected and selected.refit and selected.refit.model_id != self._models.current().model_id:
            log.warning("the site's calibration is for an earlier model and is not used; run `ivr calibrate` again")

    def install_default_encoder(self, progress: Progress | None = None) -> bool:
        """Install and select the encoder of the settings if the store is pending. Return False if that failed."""
        if not self.get_status().is_pending:
            return True
        try:
            selected = self.prepare_encoder(self._settings.encoder)
            if self.get_status().is_pending:
                self.switch_model(selected, "default", progress, only_if_pending=True)
        except (InputError, OSError) as error:
            with self._database.write() as connection:
                site_state.change(connection, encoder_error=str(error))
            log.warning("encoder status", status=self.get_status().description)
            return False
        log.info("encoder status", status=self.get_status().description)
        return True
