"""The saved file: a zip of one JSON document and NumPy arrays, with no pickle inside."""

import io
import json
import os
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.storage.migrations import MIGRATIONS
from smaftsvm.storage.record import Record
from smaftsvm.storage.schema import from_saved, to_saved
from smaftsvm.storage.state import flatten, rebuild

FORMAT = "smaftsvm results"
VERSION = len(MIGRATIONS) + 1

File = str | os.PathLike[str] | IO[bytes]

_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_CONTENT_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def write(record: Record, file: File) -> None:
    """Write to a binary file object, or atomically replace the file at a path."""
    if not isinstance(file, str | os.PathLike):
        _write_zip(record, file)
        return
    path = Path(file).resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot save to {os.fspath(file)!r}, which is not a regular file.")
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("xb") as handle:
            if path.exists():
                shutil.copymode(path, temporary_path)
            _write_zip(record, handle)
            handle.flush()
            os.fsync(handle.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _write_zip(record: Record, handle: IO[bytes]) -> None:
    arrays: list[np.ndarray] = []
    state = flatten(to_saved(record.with_tests()), arrays)
    document = {"format": FORMAT, "version": VERSION, "arrays": len(arrays), "state": state}
    with zipfile.ZipFile(handle, "w") as archive:
        # A bare ZipInfo has no timestamp, so equal fits give equal files.
        archive.writestr(zipfile.ZipInfo("state.json"), json.dumps(document, allow_nan=False))
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(file: File | bytes, environment: Any) -> Record:
    """Return the record in a file that `write` made, or in that file's bytes."""
    if isinstance(file, str | os.PathLike):
        file = Path(file).read_bytes()
    content = file if isinstance(file, bytes) else file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(archive.read("state.json"))
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] > VERSION:
                raise InputError(
                    f"This file has format version {document['version']}, and this smaftsvm reads "
                    f"up to version {VERSION}. Upgrade smaftsvm to load it."
                )
            # Reading each member whole checks its checksum before NumPy trusts its header.
            arrays = [
                np.load(io.BytesIO(archive.read(f"{index}.npy")), allow_pickle=False)
                for index in range(document["arrays"])
            ]
        state = rebuild(document["state"], arrays)
        for version in range(document["version"], VERSION):
            state = MIGRATIONS[version](state)
        record = from_saved(state, environment)
        if not isinstance(record, Record):
            raise ValueError("it holds no fit")
    except InputError:
        raise
    except (*_READ_ERRORS, *_CONTENT_ERRORS) as error:
        raise InputError(
            f"This file is damaged, or was not written by AFTResults.save ({error}). "
            "A file written by pickle.dump is read by pickle.load."
        ) from error
    return record
