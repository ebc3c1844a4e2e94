"""The sketches of all the site's voices, as this node holds them in memory and keeps them in step with the store."""

import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from engine import Engine
from engine.frontend.features import Floats
from engine.voices.sketches import Indices, Sketches, direction_of
from ivr.speakers.engine_registry import EngineRegistry, Progress
from ivr.store import Store, site_state, sketches, voices
from ivr.store.encryption import master_id
from ivr.store.sketches import Block

_BUILT_AT_ONCE = 50


class _Held:
    """One version of a block."""

    def __init__(self, version: str, found: Mapping[str, bytes]) -> None:
        self.version = version
        self.ids = np.array(list(found), np.bytes_)
        self._sketches = Sketches(list(found.values())) if found else None

    def likeness(self, direction: Floats) -> Floats:
        return self._sketches.likeness(direction) if self._sketches else np.zeros(0, np.float32)

    def get_directions(self, indices: Indices) -> Floats:
        assert self._sketches is not None
        return self._sketches.get_directions(indices)

    def lacks(self, ids: Sequence[str]) -> list[str]:
        held = set(self.ids.tolist())
        return [voice_id for voice_id in ids if voice_id.encode() not in held]


_EMPTY = _Held("", {})


class Likenesses(NamedTuple):
    """Of one sketch to many voices."""

    values: Floats
    blocks: list[_Held]
    """The blocks that `values` covers, in order. Joining their ids would cost more than the search."""
    excluded_index: int | None = None
    """The index, among the blocks' voices, of the one that `values` omits."""

    def _locate(self, indices: Indices) -> tuple[Indices, Indices]:
        """Return the block number and the row of each of `indices`."""
        if self.excluded_index is not None:
            indices = indices + (indices >= self.excluded_index)
        starts = np.cumsum([0, *(len(block.ids) for block in self.blocks)])
        numbers = np.searchsorted(starts, indices, "right") - 1
        return numbers, indices - starts[numbers]

    def get_ids(self, indices: Indices) -> list[str]:
        return [self.blocks[number].ids[row].decode() for number, row in zip(*self._locate(indices), strict=True)]

    def get_directions(self, indices: Indices) -> Floats:
        numbers, rows = self._locate(indices)
        by_block = [self.blocks[number].get_directions(rows[numbers == number]) for number in np.unique(numbers)]
        directions: Floats = np.concatenate(by_block)[np.argsort(np.argsort(numbers, kind="stable"))]
        return directions


class SketchIndex:
    def __init__(self, store: Store, models: EngineRegistry) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._loading = threading.Lock()
        self._model_id = ""
        self._held: dict[Block, _Held] = {}
        self._unusable: set[str] = set()
        """The voices that are damaged, or that this model cannot hear. Each is tried once."""

    def blocks(self, connection: Connection, model: Engine) -> Mapping[Block, _Held]:
        """What the store has now. Only the blocks that changed are read."""
        with self._loading:
            if self._model_id != model.model_id:
                self._model_id, self._held, self._unusable = model.model_id, {}, set()
            held = {}
            for block, version in sketches.versions(connection, model.model_id).items():
                held[block] = self._held.get(block, _EMPTY)
                if held[block].version != version:
                    held[block] = _Held(version, sketches.read(connection, self._store.keys, block, model.model_id))
            self._held = held
            return held

    def follow(self, model: Engine) -> None:
        """Take in what any node has enrolled, and forget what it has erased."""
        with self._database.read() as connection:
            self.blocks(connection, model)

    def add(self, connection: Connection, model: Engine, roster: str, made: Mapping[str, bytes]) -> None:
        """Store the sketches of one or more voices of one block, by their ids."""
        key_id = master_id(site_state.hold(connection).wrapped_secret)
        block = sketches.block_of(roster, next(iter(made)))
        sketches.put(connection, self._store.keys, key_id, block, model.model_id, made)

    def missing(self, model: Engine) -> int:
        """How many voices have no sketch for this model, as after an upgrade, and so cannot be found."""
        with self._database.read() as connection:
            # In this order a voice that is enrolled meanwhile is not taken for a missing one.
            total = voices.count(connection)
            return max(total - sum(len(held.ids) for held in self.blocks(connection, model).values()), 0)

    def complete(self, model: Engine, within: int | None = None, progress: Progress | None = None) -> int:
        """Make the missing sketches, unless there are more than `within`. Returns how many are still missing."""
        missing = self.missing(model)
        wanted = missing - self._count_unusable() if missing else 0
        if wanted <= 0 or (within is not None and wanted > within):
            return missing
        self._make(model, wanted, progress)
        return self.missing(model)

    def work_off(self, model: Engine, most: int) -> None:
        """Make some of the missing sketches."""
        if self.missing(model) > self._count_unusable():
            self._make(model, most, None)

    def drop_others(self, model: Engine) -> None:
        with self._database.write() as connection:
            site_state.hold(connection)
            sketches.drop_others(connection, model.model_id)

    def _count_unusable(self) -> int:
        if not (unusable := list(self._unusable)):
            return 0
        with self._database.read() as connection:
            return len(voices.with_ids(connection, unusable))

    def _make(self, model: Engine, most: int, progress: Progress | None) -> None:
        done = 0
        for roster, lacking in self._lacking(model):
            ids, made = lacking[: most - done], {}
            for voice, voiceprint in self._models.voiceprints(model, ids):
                made[voice.id] = voiceprint.sketch
            self._unusable.update(set(ids) - set(made))
            with self._database.write(cache=True) as connection:
                site_state.hold(connection)
                if staying := {voice.id: made[voice.id] for voice in voices.with_ids(connection, list(made))}:
                    self.add(connection, model, roster, staying)
            done += len(ids)
            if progress:
                progress(done, most)
            if done == most:
                return

    def _lacking(self, model: Engine) -> Iterator[tuple[str, list[str]]]:
        """The blocks come in a random order, so that nodes seldom do the same work."""
        with self._database.read() as connection:
            counts, held = sketches.voices_by_block(connection), self.blocks(connection, model)
        short = [block for block, count in counts.items() if count > len(held.get(block, _EMPTY).ids)]
        for block in random.sample(short, len(short)):
            with self._database.read() as connection:
                belonging = sketches.voices_of(connection, block, counts[block])
            ids = [one for one in held.get(block, _EMPTY).lacks(belonging) if one not in self._unusable]
            for start in range(0, len(ids), _BUILT_AT_ONCE):
                yield block[0], ids[start : start + _BUILT_AT_ONCE]


class Scan:
    """One sketch's comparison with the site's voices. Asked again, it compares only the blocks that have changed."""

    def __init__(self, index: SketchIndex, model: Engine, sketch: bytes) -> None:
        self.model, self.sketch = model, sketch
        self._index = index
        self._direction = direction_of(sketch)
        self._done: dict[_Held, Floats] = {}

    def likenesses(
        self, connection: Connection, *, roster: voices.Roster | None = None, but: voices.VoiceRow | None = None
    ) -> Likenesses:
        """To the voices of one roster, or of both."""
        held = self._index.blocks(connection, self.model)
        done = {
            one: self._done[one] if one in self._done else one.likeness(self._direction)
            for block, one in held.items()
            if roster in (None, block[0])
        }
        self._done, blocks = done, list(done)
        values = np.concatenate([np.zeros(0, np.float32), *done.values()])
        if but and (own := held.get(sketches.block_of(but.roster, but.id))) in done:
            for row in np.flatnonzero(own.ids == but.id.encode()):
                index = int(row) + sum(len(block.ids) for block in blocks[: blocks.index(own)])
                return Likenesses(np.delete(values, index), blocks, index)
        return Likenesses(values, blocks)
