"""Installs an encoder's file in the data directory, from the hub or a local path."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import huggingface_hub

from engine.errors import InputError
from engine.scorers.encoder import Encoder, sha256_of
from engine.scorers.encoder_file import EncoderFile

CAMPPLUS = (
    "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
    "@0743f301363dec56491a490f6d6cbc9d67f9a3bf"
)
CAMPPLUS_SHA256 = "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"


def _only_model(names: list[str], place: object) -> str:
    models = sorted(name for name in names if name.endswith(".onnx"))
    if len(models) != 1:
        raise InputError(f"{place} has {len(models)} .onnx files, and must have one; name the file itself")
    return models[0]


def _from_hub(name: str) -> Path:
    """`OWNER/REPOSITORY[/FILE][@REVISION]`."""
    location, _, revision = name.partition("@")
    owner, repository, file = [*location.split("/", 2), "", ""][:3]
    if not (owner and repository) or owner.startswith((".", "~")):
        raise InputError(f"{name}: no such file or folder, and not campplus or OWNER/REPOSITORY[/FILE] on the hub")
    repository = f"{owner}/{repository}"
    try:
        file = file or _only_model(huggingface_hub.list_repo_files(repository, revision=revision or None), repository)
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision or None))
    except InputError:
        raise
    except Exception as error:  # The hub's client raises those of whichever HTTP library its version uses.
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{location}: cannot be downloaded ({cause}); fetch it elsewhere and give its path") from None


def install_encoder(name: str, data: Path) -> EncoderFile:
    """Copy the model into the data directory, once it is known to load."""
    source = Path(name).expanduser()
    if name == "campplus":
        source = _from_hub(CAMPPLUS)
    elif source.is_dir():
        source /= _only_model([file.name for file in source.iterdir()], source)
    elif not source.exists():
        source = _from_hub(name)
    encoder = EncoderFile(name if name == "campplus" else source.name, sha256_of(source))
    if name == "campplus" and encoder.sha256 != CAMPPLUS_SHA256:
        raise InputError(f"{source}: its SHA-256 is not that of campplus")
    Encoder(source)
    write_encoder(encoder, data, [source.read_bytes()])
    return encoder


def write_encoder(encoder: EncoderFile, data_directory: Path, chunks: Iterable[bytes]) -> None:
    """Write the file atomically, since several workers may do so at once. Content with another hash is discarded."""
    target = encoder.path(data_directory)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as directory:
        with (temporary := Path(directory, "partial")).open("wb") as file:
            file.writelines(chunks)
        if sha256_of(temporary) == encoder.sha256:
            temporary.replace(target)
