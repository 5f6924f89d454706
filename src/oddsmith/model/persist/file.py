"""The model file: JSON that holds no rows and is never run. See docs/reference/model-file.md."""

import os
from dataclasses import replace

import msgspec

from oddsmith.core.errors import OddsmithError
from oddsmith.core.temporary_files import PathLike, atomic_write
from oddsmith.model.model import FittedModel
from oddsmith.model.persist.migration import (
    Document,
    from_version_1,
    version_1_spec,
)
from oddsmith.model.persist.restore import require, restore_model
from oddsmith.model.persist.schema import FORMAT, VERSION, Header, SavedModel, saved_form

MAX_BYTES = 2_000_000_000
_MAX_INDENTED_BYTES = 1_000_000


def save_model(model: FittedModel, path: PathLike) -> None:
    document = msgspec.to_builtins(saved_form(model), enc_hook=lambda number: number.item())
    text = msgspec.json.encode(document)
    with atomic_write(path) as scratch:
        scratch.write_bytes(
            msgspec.json.format(text, indent=1) + b"\n" if len(text) < _MAX_INDENTED_BYTES else text
        )


def load_model(path: PathLike) -> FittedModel:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise OddsmithError(
                    f"'{path}' is over {MAX_BYTES:,} bytes, the limit for a model file."
                )
            text = file.read().removeprefix(b"\xef\xbb\xbf")
    except (OSError, TypeError) as error:
        reason = getattr(error, "strerror", None) or "it is not a path"
        raise OddsmithError(
            f"Cannot open the model file '{path}': {reason}. Check the path."
        ) from None
    try:
        header = msgspec.json.decode(text, type=Header)
        require(header.format == FORMAT and header.version > 0, "its format is not ours")
        if header.version <= VERSION:
            return _restored(msgspec.json.decode(text))
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise OddsmithError(
            f"'{path}' is damaged, or is not an Oddsmith model file: {reason}. Save the model "
            "again."
        ) from None
    raise OddsmithError(
        f"'{path}' has format version {header.version}, from a newer Oddsmith; this one reads up "
        f"to version {VERSION}. Upgrade Oddsmith to open it."
    )


def _restored(document: Document) -> FittedModel:
    is_version_1 = document["version"] == 1
    try:
        document = from_version_1(document) if is_version_1 else document
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"a part is missing or of the wrong type ({error})") from None
    model = restore_model(msgspec.convert(document, SavedModel, str_keys=True))
    return replace(model, spec=version_1_spec(model)) if is_version_1 else model
