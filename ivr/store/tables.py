"""The schema. A change here needs a migration and a new `REVISION`. Times are seconds since the epoch."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)
from sqlalchemy.engine.interfaces import ExecutionContext

REVISION = "0004"
SQLITE_PAGE_BYTES = 4096


class Untrusted(TypeDecorator[str]):
    """A peer's text, made storable, so that a strange header cannot cost a call its result."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        # PostgreSQL refuses NUL, and an index entry of more than about 2,700 bytes.
        return value and value[:600].replace("\0", "?").encode(errors="replace").decode()


def _filler(context: ExecutionContext) -> str:
    return " " * SQLITE_PAGE_BYTES if context.dialect.name == "sqlite" else ""


def filler_column() -> Column[str]:
    return Column("filler", Text, nullable=False, default=_filler)


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _call_id() -> Column[str]:
    return Column("call_id", Untrusted, ForeignKey("results.call_id", ondelete="CASCADE"), primary_key=True)


metadata = MetaData()

site = Table(
    "site",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("load_test", Boolean, nullable=False),
    Column("wrapped_secret", LargeBinary, nullable=False),
    Column("retiring_keys", JSON, nullable=False),
    Column("cohort_version", BigInteger, nullable=False),
    Column("watch_version", BigInteger, nullable=False),
    Column("model_version", BigInteger, nullable=False),
    Column("model", Text),
    Column("encoder_state", Text, nullable=False, server_default="upgraded"),
    Column("encoder_error", Text),
)

encoder_chunks = Table(
    "encoder_chunks",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("chunk_index", Integer, primary_key=True, autoincrement=False),
    Column("content", LargeBinary, nullable=False),
)

voices = Table(
    "voices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("roster", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("passphrase", Boolean, nullable=False),
    Column("takes", Integer, nullable=False),
    Column("speech_s", Double, nullable=False),
    Column("basis", Untrusted, nullable=False),
    Column("proof", Text, nullable=False),
    Column("watched", Text),
    Column("enrolled_by", Untrusted, nullable=False),
    Column("enrolled_at", Double, nullable=False),
    Column("used_at", Double, nullable=False),
    Column("learned_s", Double, nullable=False, server_default="0"),
    UniqueConstraint("roster", "name", name="voices_by_name"),
    Index("voices_by_use", "roster", "used_at"),
    Index("voices_by_id", "roster", "id"),
)

sealed = Table(
    "sealed",
    metadata,
    Column("voice_id", Text, ForeignKey("voices.id", ondelete="CASCADE"), primary_key=True),
    Column("slot", Text, primary_key=True),
    # When SQLite rebalances a tree it can leave stale copies of a row's first page behind, which `secure_delete`
    # never clears. It never copies overflow pages, so a page of filler keeps every sealed byte in one place.
    filler_column(),
    Column("content", LargeBinary, nullable=False),
)

clearances = Table(
    "clearances",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("voice_id", Text, ForeignKey("voices.id", ondelete="CASCADE"), primary_key=True),
    Index("clearances_by_voice", "voice_id"),
)

opt_outs = Table(
    "opt_outs",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("at", Double, nullable=False),
)

lockouts = Table(
    "lockouts",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("failures", Integer, nullable=False),
    Column("locked_until", Double, nullable=False),
    Column("reserved", JSON, nullable=False),
    Column("changed_at", Double, nullable=False),
    Column("forgiven_at", Double, nullable=False, server_default="0"),
    Index("lockouts_by_age", "changed_at"),
)

codes = Table(
    "codes",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("wrong_tries", Integer, nullable=False),
    Column("issued_by", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("codes_by_age", "expires_at"),
)

orders = Table(
    "orders",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("orders_by_age", "expires_at"),
)

results = Table(
    "results",
    metadata,
    Column("call_id", Untrusted, primary_key=True),
    Column("switch_id", Untrusted),
    Column("speaker", Untrusted),
    Column("decision", Text),
    Column("reason", Untrusted),
    Column("flags", JSON, nullable=False),
    Column("transfer", Untrusted),
    Column("decision_s", Double),
    Column("at", Double, nullable=False),
    Column("plan", Text),
    Column("mode", Text),
    # How many results the call has had. A row is made as the call begins, and has none until then.
    Column("sequence", Integer, nullable=False, server_default="1"),
    Column("state", Text, nullable=False, server_default="ended"),
    # The node's lease on a call in progress. It is NULL once the call has ended and is in the tallies.
    Column("open_until", Double),
    Column("began_at", Double, nullable=False, server_default="0"),
    Column("seconds", Double),
    Column("transport", Text),
    # The plan, the decision and the flags in one word, so that one index serves any mixture of those filters.
    Column("kind", Text, nullable=False, server_default=""),
    Column("caller_digest", LargeBinary),
    Column("numbers", LargeBinary),
    Column("last_step", Text),
    Column("last_outcome", Text),
    Column("ended_by", Text),
    Column("score", Double),
    Column("named", Text),
    Column("named_by", Text),
    Column("mark", Text),
    Column("detail", JSON(none_as_null=True)),
    Index("results_by_switch", "switch_id", "at"),
    Index("results_by_age", "at"),
    Index("results_by_kind", "kind", "began_at"),
    _partial("results_by_speaker", "speaker", "kind", "began_at", where="speaker IS NOT NULL"),
    _partial("results_by_caller", "caller_digest", "kind", "began_at", where="caller_digest IS NOT NULL"),
    _partial("results_by_mark", "mark", "kind", "began_at", where="mark IS NOT NULL"),
    _partial("results_open", "open_until", where="open_until IS NOT NULL"),
)

other_accounts = Table(
    "other_accounts",
    metadata,
    _call_id(),
    Column("speaker", Untrusted, primary_key=True),
    Index("other_accounts_by_speaker", "speaker"),
)

erasures = Table(
    "erasures",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Index("erasures_by_age", "at"),
)

evidence = Table(
    "evidence",
    metadata,
    _call_id(),
    Column("at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("answers", JSON, nullable=False),
    Column("model_id", Text),
    filler_column(),
    Column("wrapped_key", LargeBinary, nullable=False),
    Column("voiceprint", LargeBinary),
    Column("speech", LargeBinary, nullable=False),
    Index("evidence_by_age", "at"),
    Index("evidence_by_expiry", "expires_at"),
)

tallies = Table(
    "tallies",
    metadata,
    Column("span_s", Integer, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("last_step", Text, primary_key=True),
    Column("last_outcome", Text, primary_key=True),
    Column("ended_by", Text, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("scored", BigInteger, nullable=False),
    Column("score_sum", Double, nullable=False),
)

switch_ids = Table(
    "switch_ids",
    metadata,
    Column("switch_id", Untrusted, primary_key=True),
    Column("call_id", Untrusted, nullable=False),
    Column("at", Double, nullable=False),
    Index("switch_ids_by_age", "at"),
)

served_rates = Table(
    "served_rates",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("rate", Double, nullable=False),
    Column("at", Double, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("body", Text, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("at", Double, nullable=False),
    Index("outbox_by_due", "due_at"),
    Index("outbox_by_age", "at"),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", Double, nullable=False),
    Column("actor", Untrusted, nullable=False),
    Column("action", Untrusted, nullable=False),
    Column("speaker", Untrusted),
    Column("model_id", Text),
    Column("detail", JSON, nullable=False),
    Index("audit_by_speaker", "speaker", "id"),
    Index("audit_by_action", "action", "id"),
    Index("audit_by_age", "at"),
    Index("audit_by_actor", "actor", "id"),
    _partial("audit_locks", "at", where="action = 'locked'"),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("scopes", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    UniqueConstraint("digest", name="api_keys_by_digest"),
)
