"""The false-accept rates that running nodes need, so that no new calibration can take one from under them."""

from collections.abc import Mapping

from engine.errors import InputError
from ivr.store import Store
from ivr.store.database import upsert
from ivr.store.tables import served_rates

_RENEW_S = 20
_LAPSE_S = 60


class ServedRates:
    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._announced: Mapping[str, float] = {}
        self._announced_at = 0.0

    def announce(self, rates: Mapping[str, float]) -> None:
        """A node calls this every few seconds with the lowest rate of each of its plans."""
        now = self._database.now()
        if rates and (rates != self._announced or now >= self._announced_at + _RENEW_S):
            with self._database.write() as connection:
                rows = [{"plan": plan, "rate": rate, "at": now} for plan, rate in sorted(rates.items())]
                connection.execute(upsert(connection, served_rates), rows)
            self._announced, self._announced_at = rates, now

    def require_support(self, lowest_rate: float) -> None:
        unmet = served_rates.c.rate < lowest_rate, served_rates.c.at > self._database.now() - _LAPSE_S
        with self._database.read() as connection:
            row = connection.execute(served_rates.select().where(*unmet)).first()
        if row:
            raise InputError(
                f"plan {row.plan!r} is being served at a false-accept rate of {row.rate:g}, and this calibration "
                f"supports rates only down to {lowest_rate:g}: raise the plan's rate, or calibrate on more trials"
            )
