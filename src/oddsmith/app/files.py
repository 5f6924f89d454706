"""Uploads and saved analyses. A browser gives a file's name, and never a path."""

import re
import shutil
from pathlib import Path
from tempfile import mkdtemp
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as ZlibError

from msgspec import DecodeError, Struct, json

from oddsmith.app.choices import Choices
from oddsmith.app.workspace import Workspace
from oddsmith.core.errors import OddsmithError

MAX_UPLOAD = 200_000_000
TOO_LARGE = (
    f"This file is over {MAX_UPLOAD // 1_000_000} MB. To open a file of any size, name it when you "
    "start the app: oddsmith app FILE. To score one, use oddsmith predict."
)
ANALYSIS_SUFFIX = ".oddsmith"
_MAX_NAME = 60  # Letters, which may take four bytes each.
_MAX_CHOICES = 10_000_000


class _Manifest(Struct):
    file: str
    choices: Choices


def private_path(folder: Path, name: str) -> Path:
    """A place for a file in a new folder of its own, under a name that leads nowhere else."""
    plain = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name)[-_MAX_NAME:].strip(". ")
    return Path(mkdtemp(dir=folder)) / (plain or "data")


def save_analysis(workspace: Workspace, path: Path) -> None:
    """A zip archive of the data file and the choices. Its models are fitted again on opening."""
    assert workspace.file is not None
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        manifest = _Manifest(workspace.file.name, workspace.choices)
        archive.writestr("analysis.json", json.encode(manifest))
        archive.write(workspace.file, "data")


def open_file(path: Path, folder: Path, limit: float = float("inf")) -> Workspace:
    """A workspace for a data file, or for a saved analysis whose data are within `limit` bytes."""
    if path.suffix.lower() != ANALYSIS_SUFFIX:
        return Workspace(path)
    try:
        with ZipFile(path) as archive:
            with archive.open("analysis.json") as stream:
                manifest = json.decode(stream.read(_MAX_CHOICES), type=_Manifest)
            if archive.getinfo("data").file_size > limit:
                raise OddsmithError(TOO_LARGE)
            file = private_path(folder, manifest.file)
            with archive.open("data") as source, file.open("wb") as target:
                shutil.copyfileobj(source, target)
    except (BadZipFile, ZlibError, KeyError, DecodeError) as error:
        raise OddsmithError(
            f"'{path.name}' is damaged, or is not a saved analysis. Save it again from Export."
        ) from error
    return Workspace(file, manifest.choices)
