"""One netCDF file: ArviZ's groups, and one more that holds the model."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr

from bayessurv.storage.codec import Codec

FORMAT = 3
_VERSION = "bayessurv_format"
_GROUP = "bayessurv"
_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def write(path: Path, tree: xr.DataTree, model: Any, codec: Codec) -> None:
    groups = {node.path: node.to_dataset() for node in tree.subtree}
    # netCDF would change labels such as dates and intervals, so they are kept with the model too.
    labels = {
        name: {dim: index for dim, index in group.indexes.items() if not _is_native(group[dim])}
        for name, group in groups.items()
    }
    text, buffer = codec.encode({"model": model, "labels": labels})
    groups = {name: _storable(group) for name, group in groups.items()}
    groups["/"].attrs[_VERSION] = FORMAT
    groups[_GROUP] = xr.Dataset(
        {"buffer": ("byte", np.frombuffer(buffer, np.uint8))}, attrs={"json": text}
    )
    with _replacing(path.resolve()) as draft:
        xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf")


def read(path: Path, codec: Codec) -> tuple[xr.DataTree, Any]:
    """The groups and the model, all in memory."""
    foreign = f"{str(path)!r} is not a fit that bayessurv saved."
    with path.open("rb") as file:
        if not _SIGNATURE.startswith(file.read(len(_SIGNATURE))):
            raise ValueError(foreign)
        with intact(path), h5netcdf.File(file, "r") as root:
            version = root.attrs.get(_VERSION)
        if not isinstance(version, np.integer) or version < 1:
            raise ValueError(f"{foreign} If ArviZ wrote it, open it with arviz.from_netcdf.")
        if version > FORMAT:
            raise ValueError(
                f"{str(path)!r} is in format {version}, from a newer bayessurv. "
                f"This release reads up to format {FORMAT}, so upgrade it."
            )
        with intact(path), xr.open_datatree(file, engine="h5netcdf") as tree:
            groups = {n.path: n.to_dataset().compute().drop_encoding() for n in tree.subtree}
    with intact(path):
        own = groups.pop(f"/{_GROUP}")
        content = codec.decode(own.attrs["json"], own["buffer"].to_numpy().tobytes())
        for name, labels in content["labels"].items():
            groups[name] = groups[name].assign_coords({d: (d, x) for d, x in labels.items()})
        return xr.DataTree.from_dict(groups), content["model"]


@contextmanager
def intact(path: Path) -> Iterator[None]:
    """Blame the file for what goes wrong in reading it."""
    try:
        yield
    except (OSError, RuntimeError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot load {str(path)!r}, which is truncated, damaged or altered: {error}"
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole and on the disk."""
    path.parent.resolve(strict=True)  # so that an error names the folder and not the draft
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as folder:
        draft = Path(folder, "draft.nc")
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file)
        if path.exists():
            shutil.copymode(path, draft)  # a file that was private stays so
        os.replace(draft, path)


def _is_native(variable: xr.DataArray) -> bool:
    if variable.dtype.kind == "O":
        return all(isinstance(item, str) for item in variable.to_numpy().flat)
    return isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biufU"


def _storable(group: xr.Dataset) -> xr.Dataset:
    """A copy, with text in the place of what netCDF cannot hold."""
    group = group.drop_encoding().copy()
    for name in list(group.variables):
        variable = group[name]
        if not _is_native(variable):
            texts = np.array([str(item) for item in variable.to_numpy().flat], dtype=str)
            group[name] = variable.dims, texts.reshape(variable.shape), variable.attrs
    for attrs in (group.attrs, *(variable.attrs for variable in group.variables.values())):
        attrs.update({key: _attribute(value) for key, value in attrs.items()})
    return group


def _attribute(value: Any) -> Any:
    items = list(value) if isinstance(value, list | tuple) else [value]
    kinds = {np.asarray(item).dtype.kind if np.isscalar(item) else "O" for item in items}
    return value if kinds == {"U"} or kinds <= set("iuf") else json.dumps(value, default=str)
