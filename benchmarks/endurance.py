"""The parts of benchmarks/capacity.py that have no baseline: memory, an overload, and what PostgreSQL is asked for."""

import time

import numpy as np
import psycopg

from benchmarks.rig import MEGABYTE, SHORT_CALL, Figure, cpu_ms_in, late_percent, on_core, rig_for
from ivr.server.periodic_tasks import SHRINK_S
from tests.support.postgres import Postgres

OVERLOAD_CALLS, OVERLOAD_S = 800, 45
POSTGRES_CALLS = 120


def memory_figures(options):
    # A short call is scored only if the plan asks for little speech.
    with rig_for(options, "sip", verify="min_speech_s: 0.5", max_calls_per_s=1000) as rig:
        time.sleep(2 * SHRINK_S)
        idle = rig.sample()["process_resident_memory_bytes"] / MEGABYTE
        load = "--concurrency", options.short_at_once, "--ramp", 2, "--count", options.short_calls
        summary, samples = rig.replay(SHORT_CALL, *load)
    done = [sample["ivr_calls_total"] - samples[0]["ivr_calls_total"] for sample in samples]
    resident = [sample["process_resident_memory_bytes"] / MEGABYTE for sample in samples]
    # Both under load: once the last call has ended the server shrinks, which would hide a leak.
    marks = [0.2 * done[-1], 0.95 * done[-1]]
    early, late = np.interp(marks, done, resident)
    basis = f"{early:.0f} MB after {marks[0]:.0f} calls, {late:.0f} MB after {marks[1]:.0f}"
    unscored = summary["calls"] - summary["outcomes"].get("reject", 0)
    return [
        Figure("Memory: MB idle", idle, 450, "warm, after its first enrolments and calls"),
        Figure("Memory: % growth over the short calls", 100 * (late / early - 1), 5, basis),
        Figure("Short calls that failed or were not scored", unscored, 0, f"of {summary['calls']}"),
    ]


def overload_figures(options):
    """Far more calls than a core holds, with the encoder and under default settings."""
    with rig_for(options, "sip", encoder=True) as rig:
        spells = {name: rig.load(OVERLOAD_CALLS, OVERLOAD_S) for name in ("A first overload", "A second")}
    figures = []
    for name, (summary, samples) in spells.items():
        refused, limit = summary["outcomes"].get("refused", 0), np.median([one["ivr_calls_limit"] for one in samples])
        basis = f"of {summary['calls']}, with {refused} refused; its limit was about {limit:.0f}"
        figures += [
            Figure(f"{name}: answered calls that failed", summary["rates"]["failed"]["count"] - refused, 0, basis),
            Figure(f"{name}: ms to the decision, 99th percentile", summary["latency_ms"]["decision"]["p99"]),
            Figure(f"{name}: % of our packets over 20 ms late", late_percent(samples)),
        ]
    return figures


def postgres_figures(options):
    """The database shares the replayer's core, and commits to disk."""
    with on_core(options.cores[1]), Postgres(durable=True) as postgres:
        url = postgres.new_database()

        def totals():
            asked = "txid_current(), pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
            with psycopg.connect(url) as connection:
                return np.array([postgres.cpu_s(), *connection.execute(f"SELECT {asked}").fetchone()], float)

        with rig_for(options, "sip", database_url=url) as rig:
            rig.load(POSTGRES_CALLS, 5)  # Opens the connections, and gives each table its first pages.
            before = totals()
            summary, samples = rig.load(POSTGRES_CALLS, 2 * options.seconds)
            cpu_s, commits, log_bytes, table_bytes = (totals() - before) / summary["calls"]
    return [
        Figure("PostgreSQL: calls that failed", summary["rates"]["failed"]["count"], 0, f"of {summary['calls']}"),
        Figure("PostgreSQL: the node's CPU ms per second of call", cpu_ms_in(samples)),
        Figure("PostgreSQL: the database's CPU ms a call", 1000 * cpu_s),
        Figure("PostgreSQL: transactions that write, a call", commits),
        Figure("PostgreSQL: kB of write-ahead log a call", log_bytes / 1000),
        Figure("PostgreSQL: kB of tables and indexes a call", table_bytes / 1000),
    ]
