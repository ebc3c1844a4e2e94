import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from engine.errors import InputError
from ivr.backend import Backend
from ivr.demo.voices import BOB
from ivr.result import Result
from ivr.speakers import Proof
from ivr.store import checksums
from ivr.store.encryption import KeyFile
from tests.support.answers import takes_of
from tests.support.stores import decide, enrol, erase, learn, sealed_of, settings_in, traces


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_backup_of_a_running_store_restores_to_either_database(node, tmp_path, into, request):
    enrol(node, "1001")
    node.calls.save(Result("call-1", "pbx-1", "1001", "accept", flags=("shadow",)))
    key, code = node.keys.create("crm", ["results"], "tests"), node.codes.issue("1002", "tests").code
    (tmp_path / "data/encoders").mkdir()
    (tmp_path / "data/encoders/a.onnx").write_bytes(b"weights")
    assert node.back_up(tmp_path / "backup", "tests") == 1
    node.rotate_master_key("tests")

    url = request.getfixturevalue("postgres").new_database() if into == "postgresql" else None
    settings = settings_in(tmp_path, data=tmp_path / "new", database_url=url)
    assert Backend.restore(settings, tmp_path / "backup", "tests").voices == 1
    with Backend.open(settings) as restored:
        assert (decide(restored, "1001"), decide(restored, "1001", BOB)) == ("accept", "reject")
        assert restored.calls.result("pbx-1") == node.calls.result("call-1")
        assert restored.keys.find(key).name == "crm"
        assert [entry.action for entry in restored.audit.entries("1001")] == ["verified", "verified", "enrolled"]
        assert len(restored.outbox.claim(10, 10)) == 1
        assert restored.codes.check("1002", code, "tests") is None
    assert (tmp_path / "new/encoders/a.onnx").read_bytes() == b"weights"


def test_neither_a_backup_nor_a_restore_overwrites_anything(node, tmp_path, database_url):
    node.back_up(tmp_path / "backup", "tests")
    enrol(node, "1001")
    with pytest.raises(InputError, match="exists already"):
        node.back_up(tmp_path / "backup", "tests")
    with pytest.raises(InputError, match="outside the data directory"):
        node.back_up(tmp_path / "data/backup", "tests")
    with pytest.raises(InputError, match="in use already"):
        Backend.restore(settings_in(tmp_path, database_url=database_url), tmp_path / "backup", "tests")
    with pytest.raises(InputError, match="is a backup: restore it"):
        Backend.open(settings_in(tmp_path, data=tmp_path / "backup"))
    assert node.status("1001") == "enrolled"


@pytest.mark.parametrize("database_url", [None])
def test_a_restore_with_the_wrong_key_is_refused_and_can_be_tried_again(node, tmp_path):
    enrol(node, "1001")
    node.back_up(tmp_path / "backup", "tests")
    KeyFile(tmp_path / "other.key").create_if_missing()
    for key_file, message in (("other.key", "wrong master key"), ("absent.key", "is missing")):
        settings = settings_in(tmp_path, data=tmp_path / "new", key_file=tmp_path / key_file)
        with pytest.raises(InputError, match=message):
            Backend.restore(settings, tmp_path / "backup", "tests")
    assert Backend.restore(settings_in(tmp_path, data=tmp_path / "new"), tmp_path / "backup", "tests").voices == 1


def restore(folder, name="new", source="backup", **options):
    settings = settings_in(folder, data=folder / name, **options)
    return Backend.restore(settings, folder / source, "tests"), settings


def opt_out(node, speaker):
    node.enrolments.opt_out(speaker, proof=Proof("operator", speaker), actor="tests")


def test_a_restore_undoes_no_erasure_opt_out_or_revocation_and_keeps_the_rest(node, tmp_path):
    for speaker in ("erased", "gone", "replaced", "again", "replaced earlier"):
        enrol(node, speaker)
    erase(node, "again")
    enrol(node, "again")
    enrol(node, "replaced earlier", act="replace")
    opt_out(node, "back")
    node.watch_list.add("cleared", takes_of(BOB, 3), reason="case 1", actor="tests")
    revoked, kept = (node.keys.create(name, ["speakers"], "tests") for name in ("revoked", "kept"))
    node.back_up(tmp_path / "backup", "tests")

    speech = sealed_of(node, "erased").values()
    erase(node, "erased")
    opt_out(node, "gone")
    node.rotate_master_key("tests")
    enrol(node, "replaced", act="replace")
    node.enrolments.opt_in("back", "tests")
    node.watch_list.remove("cleared", "tests")
    node.keys.revoke("revoked", "tests")
    node.close()
    shutil.rmtree(tmp_path / "data")

    restored, settings = restore(tmp_path)
    assert (restored.voices, restored.revocations, traces(speech, settings.data)) == (2, 7, 0)
    with Backend.open(settings) as new:
        assert [one.speaker for one in new.directory.page()] == ["again", "replaced earlier"]
        assert (new.status("gone"), new.status("back"), new.watch_list.all()) == ("opted_out", "not_enrolled", [])
        assert (new.keys.find(revoked), new.keys.find(kept).name) == (None, "kept")
        assert new.audit.entries("erased")[0].actor == "restore"


@pytest.mark.parametrize("database_url", [None])
def test_each_machine_learns_of_a_revocation_and_one_with_no_record_says_so(open_node, tmp_path):
    (tmp_path / "unwritable").write_text("")
    here, there = open_node(), open_node(revocations=tmp_path / "unwritable")
    key = here.keys.create("crm", ["speakers"], "tests")
    here.back_up(tmp_path / "backup", "tests")
    with next(tmp_path.glob("revocations-*")).open("a") as file:
        file.write('\n{"at": 17')
    there.keys.revoke("crm", "tests")
    here.copy_revocations(0)
    with Backend.open(restore(tmp_path)[1]) as new:
        assert new.keys.find(key) is None
    assert restore(tmp_path, "elsewhere", revocations=tmp_path / "none")[0].revocations is None


def flip_a_bit(path, content):
    data = bytearray(path.read_bytes())
    data[data.index(content)] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("database_url", [None])
@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_damaged_backup_is_refused_and_the_store_stays_unused(node, tmp_path, has_checksums):
    enrol(node, "1001")
    (encoder := tmp_path / "data/encoders/new").parent.mkdir()
    encoder.write_bytes(b"weights")
    encoder = encoder.rename(encoder.with_name(f"{checksums.of(encoder)}.onnx"))
    node.back_up(tmp_path / "backup", "tests")
    slots = sealed_of(node, "1001")
    places = [("ivr.db", content[20:36]) for content in slots.values()]
    places += [("ivr.db", slots["key"][:16]), ("ivr.db", b"SQLite format"), (f"encoders/{encoder.name}", b"weights")]
    if has_checksums:
        places += [("ivr.db", b"form 7"), (checksums.FILE, b"ivr.db")]
    else:
        (tmp_path / "backup" / checksums.FILE).unlink()
    for name, content in places:
        shutil.copytree(tmp_path / "backup", tmp_path / "damaged", dirs_exist_ok=True)
        flip_a_bit(tmp_path / "damaged" / name, content)
        with pytest.raises(InputError, match=r"\A.*damaged: the backup is damaged, so nothing was restored.*\Z"):
            restore(tmp_path, source="damaged")
    assert restore(tmp_path)[0].voices == 1


def test_a_backup_of_the_first_version_restores_and_is_not_changed(tmp_path, database_url):
    with tarfile.open(Path(__file__).parent / "released_data/0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    before = checksums.of(tmp_path / "data/ivr.db")
    with Backend.open(restore(tmp_path, source="data", database_url=database_url)[1]) as new:
        assert (decide(new, "007"), new.status("gone")) == ("accept", "opted_out")
        assert new.calls.result("pbx-1").flags == ("watch_list",)
    assert checksums.of(tmp_path / "data/ivr.db") == before


STOP_ONCE_THE_VOICES_ARE_COPIED = """
import os, sys
from ivr.cli import main
from ivr.store import voices
number, count = int(sys.argv.pop(1)), voices.count
voices.count = lambda connection: count(connection) and os.kill(os.getpid(), number)
main()
"""


def interrupted(number, folder, *arguments):
    command = [sys.executable, "-c", STOP_ONCE_THE_VOICES_ARE_COPIED, str(int(number)), *map(str, arguments)]
    assert subprocess.run(command, env={"IVR_KEY_FILE": str(folder / "master.key")}, capture_output=True).returncode


@pytest.mark.parametrize("database_url", [None])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_backup_leaves_no_copy_that_outlasts_an_erasure(node, tmp_path, number):
    enrol(node, "1001")
    interrupted(number, tmp_path, "backup", tmp_path / "backups/monday", "--data", tmp_path / "data")
    assert len(list((tmp_path / "backups").iterdir())) == (number == signal.SIGKILL)
    erase(node, "1001")
    assert [*(tmp_path / "backups").iterdir(), *tmp_path.rglob(".unfinished-*")] == []


@pytest.mark.parametrize("database_url", [None])
def test_a_backup_in_progress_is_not_taken_for_an_abandoned_one(node, open_node, tmp_path, monkeypatch):
    waiting, opened, write = Event(), Event(), checksums.write
    monkeypatch.setattr(checksums, "write", lambda draft: (waiting.set(), opened.wait(60), write(draft)))
    with ThreadPoolExecutor() as pool:
        backing_up = pool.submit(node.back_up, tmp_path / "backup", "tests")
        assert waiting.wait(60)
        open_node()
        opened.set()
        backing_up.result()
    assert sorted(path.name for path in (tmp_path / "backup").iterdir()) == [checksums.FILE, "ivr.db"]


@pytest.mark.parametrize("database_url", [None])
def test_a_killed_restore_leaves_no_copy_and_can_be_run_again(node, tmp_path):
    enrol(node, "1001")
    node.back_up(tmp_path / "backup", "tests")
    interrupted(signal.SIGKILL, tmp_path, "restore", tmp_path / "backup", "--data", tmp_path / "new")
    with Backend.open(restore(tmp_path)[1]) as new:
        speech = sealed_of(new, "1001").values()
        assert erase(new, "1001")
    assert traces(speech, tmp_path / "new") == 0


def test_a_restore_brings_back_neither_unlearned_speech_nor_a_withdrawn_clearance(node, tmp_path):
    enrol(node, "1001")
    assert learn(node, "1001", "fraud")
    node.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests")
    for speaker in ("1001", "1002"):
        node.watch_list.clear("fraudster", speaker, "tests")
    node.back_up(tmp_path / "backup", "tests")
    node.learning.unlearn("1001", "tests", "fraud")
    node.watch_list.reinstate("fraudster", "1002", "tests")
    with Backend.open(restore(tmp_path)[1]) as new:
        assert not [slot for slot in sealed_of(new, "1001") if "learned" in slot]
        assert (new.directory.account("1001").enrolment.learned_s, decide(new, "1001")) == (0, "accept")
        assert new.watch_list.all()[0].cleared == ["1001"]
