import base64
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from engine.errors import InputError
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import StoreError
from ivr.store import tables, voices
from ivr.store.encryption import KeyFile
from tests.support.answers import takes_of
from tests.support.stores import bytes_in, database_of, decide, enrol, sealed_of, traces


def keep_only_newest_key(path):
    path.write_text(path.read_text().splitlines()[-1])


def test_a_missing_key_stops_the_store_and_is_not_made_again(open_node, tmp_path):
    open_node()
    (tmp_path / "master.key").unlink()
    with pytest.raises(InputError, match=r"master\.key is missing"):
        open_node()
    assert not (tmp_path / "master.key").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [(base64.b64encode(bytes(32)), "wrong master key"), (b"", "not a master key"), (b"\xff" * 32, "not a master key")],
)
def test_a_wrong_key_stops_the_store_and_is_left_as_it_is(open_node, tmp_path, content, message):
    open_node()
    (tmp_path / "master.key").write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_node()
    assert (tmp_path / "master.key").read_bytes() == content


def test_a_key_file_saved_on_windows_still_works(tmp_path):
    keys = KeyFile(tmp_path / "key")
    keys.create_if_missing()
    wrapped = keys.wrap(keys.newest(), b"secret", "here")
    keys.path.write_bytes(b"\xef\xbb\xbf" + keys.path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert KeyFile(keys.path).unwrap(wrapped, "here") == b"secret"


@pytest.mark.parametrize("database_url", [None])
def test_speech_and_voiceprints_are_never_on_disk_in_the_clear(node, tmp_path):
    enrol(node, "1001")
    speech = [take.speech[4000:8000].tobytes() for take in takes_of(ALICE, 3)]
    voiceprint = node.engine.enrol(takes_of(ALICE, 3)).to_bytes()
    assert traces(sealed_of(node, "1001").values(), tmp_path / "data") > 0
    assert traces([voiceprint[-4096:]], tmp_path / "data") == 0
    # Eight bytes of near silence are small numbers, which SQLite's own records have too. So these are sought whole.
    on_disk = bytes_in(tmp_path / "data")
    assert [at for samples in speech for at in range(0, len(samples), 250) if samples[at : at + 32] in on_disk] == []


def test_whoever_can_write_the_database_cannot_move_their_voice_to_another_account(node):
    enrol(node, "mallory", BOB)
    with database_of(node).write() as connection:
        connection.execute(tables.voices.update().values(name="1001"))
    with pytest.raises(StoreError, match="altered"):
        decide(node, "1001", BOB)


def test_rotation_needs_no_restart_and_leaves_nothing_under_the_old_key(open_node, tmp_path):
    server = open_node()
    enrol(server, "1001")
    server.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests")
    code, old_key, old_file = (
        server.codes.issue("1002", "tests").code,
        sealed_of(server, "1001")["key"],
        tmp_path / "old",
    )
    old_file.write_bytes((tmp_path / "master.key").read_bytes())

    assert open_node().rotate_master_key("tests")[1] == 2
    enrol(server, "1003")
    keep_only_newest_key(tmp_path / "master.key")

    for speakers in (server, open_node()):
        assert decide(speakers, "1001") == decide(speakers, "1003") == "accept"
        assert speakers.codes.check("1002", code, "tests")
    assert traces([old_key], tmp_path / "data") == 0
    with pytest.raises(InputError, match="wrong master key"):
        open_node(key_file=old_file)


def test_an_interrupted_rotation_needs_both_keys_until_it_is_run_again(open_node, tmp_path, monkeypatch):
    speakers = open_node()
    enrol(speakers, "1001")
    with monkeypatch.context() as patch:
        patch.setattr(voices, "rewrap", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            speakers.rotate_master_key("tests")
    assert decide(open_node(), "1001") == "accept"
    both = (tmp_path / "master.key").read_text()
    (tmp_path / "new").write_text(both.splitlines()[-1])
    with pytest.raises(InputError, match="wrong master key"):
        open_node(key_file=tmp_path / "new")

    speakers.rotate_master_key("tests")
    assert (tmp_path / "master.key").read_text() == both
    assert decide(open_node(key_file=tmp_path / "new"), "1001") == "accept"


def test_a_prepared_key_is_not_used_until_the_rotation(open_node, tmp_path):
    first = open_node()
    (tmp_path / "other-machine").write_bytes((tmp_path / "master.key").read_bytes())
    key_id = first.add_master_key()
    enrol(first, "1001")
    assert decide(open_node(key_file=tmp_path / "other-machine"), "1001") == "accept"
    assert first.rotate_master_key("tests") == (key_id, 1)


ADD_WITH_LITTLE_ROOM = """
import pathlib, resource, sys
from ivr.store.encryption import KeyFile
keys = KeyFile(pathlib.Path(sys.argv[1]))
room = keys.path.stat().st_size + 20
resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
keys.add()
"""


def test_a_key_that_does_not_fit_on_the_disk_leaves_the_file_as_it_was(tmp_path):
    KeyFile(path := tmp_path / "master.key").create_if_missing()
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", ADD_WITH_LITTLE_ROOM, path], capture_output=True, text=True)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    assert "nothing was changed: File too large" in done.stderr


def test_keys_added_at_once_through_a_link_are_all_kept_with_the_files_mode(tmp_path):
    KeyFile(path := tmp_path / "master.key").create_if_missing()
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: KeyFile(link).add(), range(8)))
    assert (path.read_text().count("# key"), path.stat().st_mode & 0o777, link.is_symlink()) == (9, 0o640, True)
