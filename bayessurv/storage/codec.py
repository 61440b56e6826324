"""Objects as JSON and one buffer of bytes, by a table of all that a file can hold."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from typing import Any


@dataclass(frozen=True)
class Record:
    """One type in a file. Files hold its tag and the names of its fields, so those never change."""

    tag: str
    kind: type
    take: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]  # from the fields, as keywords

    @classmethod
    def of(
        cls, tag: str, kind: type, fields: str, build: Callable[..., Any] | None = None
    ) -> "Record":
        """Fields that are attributes. Write `stored:attribute` where the two names differ."""
        names = {field.split(":")[0]: field.split(":")[-1] for field in fields.split()}
        return cls(
            tag,
            kind,
            lambda value: {stored: getattr(value, name) for stored, name in names.items()},
            lambda **stored: (build or kind)(**{names[k]: v for k, v in stored.items()}),
        )


class Codec:
    def __init__(self, records: Iterable[Record]) -> None:
        self._by_tag = {record.tag: record for record in records}
        self._by_kind = {record.kind: record for record in self._by_tag.values()}

    def encode(self, root: Any) -> tuple[str, bytes]:
        buffer = bytearray()

        def plain(value: Any) -> Any:
            if value is None or isinstance(value, str | int):
                return value
            if isinstance(value, float):
                return value if math.isfinite(value) else {"is": "float", "text": str(value)}
            if isinstance(value, list):
                return [plain(item) for item in value]
            if isinstance(value, bytes):
                buffer.extend(value)
                return {"is": "bytes", "start": len(buffer) - len(value), "stop": len(buffer)}
            record = self._record(type(value))
            return {"is": record.tag, **{k: plain(v) for k, v in record.take(value).items()}}

        return json.dumps(plain(root), separators=(",", ":")), bytes(buffer)

    def decode(self, text: str, buffer: bytes) -> Any:
        builders = {tag: record.build for tag, record in self._by_tag.items()}
        builders["float"] = lambda text: float(text)
        builders["bytes"] = lambda start, stop: buffer[start:stop]

        def build(fields: dict[str, Any]) -> Any:
            tag = fields.pop("is")
            if tag not in builders:
                raise ValueError(f"It holds a {tag!r}, which this release does not know.")
            return builders[tag](**fields)

        return json.loads(text, object_hook=build)

    def _record(self, kind: type) -> Record:
        # A model's part that was stored as its parent class would come back as another model.
        for parent in (kind,) if is_dataclass(kind) else kind.__mro__:
            if parent in self._by_kind:
                return self._by_kind[parent]
        raise ValueError(
            f"A value of type {kind.__name__} cannot be saved as plain data. "
            "If a column of the data holds it, convert or drop that column before fitting."
        )
