"""Versioned JSON documents and TOML settings, checked by pydantic.

Each kind of record has its own format version, which is one more than the number of its
`migrations`. To change what a record saves, append a function that turns the fields of the last
version into those of the new one:

    def _length_in_um(fields: Fields) -> Fields:
        length_mm = fields.pop("length_mm")
        return fields | {"length_um": 1000 * length_mm}

    class Taper(Record):
        migrations = (_length_in_um,)
        length_um: float

A record inside another, such as the coupling tables in a chip, carries its own version and migrates
by itself, after the outer one. A record saved without a version is at version 1. Settings files,
which users type, have no versions and do not migrate.
"""

import json
import tomllib
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from photonic_qcn.files.atomic import PathLike, read_text, write_text

Fields = dict[str, Any]  # a record as JSON holds it
Migration = Callable[[Fields], Fields]

_PREFIX = "photonic-qcn/"
_ON_DISK = "on disk"  # pydantic's context while a document is read or written


class SavedFields(Fields):
    """Fields as a document holds them, with their versions. `parse` brings them up to date."""


def _to_array(value: Any) -> NDArray[Any]:
    if isinstance(value, dict):
        if value.keys() != {"real", "imag"}:
            raise ValueError("a complex array needs the keys 'real' and 'imag'")
        value = _to_array(value["real"]) + 1j * _to_array(value["imag"])
    array = np.array(value)
    if array.dtype.kind not in "iufc" or not np.isfinite(array).all():
        raise ValueError("expected an array of finite numbers")
    array.setflags(write=False)
    return array


def _from_array(array: NDArray[Any]) -> Any:
    if np.iscomplexobj(array):
        return {"real": array.real.tolist(), "imag": array.imag.tolist()}
    return array.tolist()


Array = Annotated[NDArray[Any], PlainValidator(_to_array), PlainSerializer(_from_array)]
Label = bool | int | float | str


class Record(BaseModel):
    """A frozen piece of a file. Unknown keys are refused, so a misspelling cannot go unnoticed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    migrations: ClassVar[tuple[Migration, ...]] = ()

    @classmethod
    def format_version(cls) -> int:
        return 1 + len(cls.migrations)

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, content: object, info: ValidationInfo) -> object:
        if info.context != _ON_DISK or not isinstance(content, dict):
            return content
        fields = dict(content)
        version = fields.pop("version", 1)
        if not isinstance(version, int) or version < 1:
            raise ValueError("it has no valid format version; save it again")
        if version > cls.format_version():
            raise ValueError(
                f"it has format version {version} and this release reads up to "
                f"{cls.format_version()}; upgrade photonic-qcn"
            )
        try:
            for migrate in cls.migrations[version - 1 :]:
                fields = migrate(fields)
        except (LookupError, TypeError, AttributeError) as error:  # the fields are still unchecked
            raise ValueError(f"it is not whole as format version {version} ({error!r})") from error
        return fields

    @model_serializer(mode="wrap")
    def _versioned(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Fields:
        if info.context == _ON_DISK and self.migrations:
            return {"version": self.format_version(), **dump(self)}
        return dump(self)

    def __eq__(self, other: object) -> bool:
        # pydantic compares fields with ==, which arrays do not answer with one truth value.
        return type(other) is type(self) and self.model_dump() == other.model_dump()

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return parse(type(self), fields | changes, type(self).__name__)


R = TypeVar("R", bound=Record)


def parse(schema: type[R], content: Any, source: PathLike) -> R:
    """Check `content` against `schema`; the error is one line that names the first bad field."""
    context = _ON_DISK if isinstance(content, SavedFields) else None
    try:
        return schema.model_validate(content, context=context)
    except ValidationError as error:
        # A misspelt key is both unknown and missing, and the unknown one is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        field = ".".join(map(str, fault["loc"]))
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "unknown key; check its spelling"
        raise ValueError(f"{source}: {field + ': ' if field else ''}{reason}") from None


def write_document(path: PathLike, kind: str, record: Record) -> None:
    """Save a record under a header that names its kind and its format version."""
    header = {"format": _PREFIX + kind, "version": record.format_version()}
    body = header | record.model_dump(mode="json", context=_ON_DISK)
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in body.items()
    )
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_document(path: PathLike, *kinds: str) -> tuple[str, SavedFields]:
    """The kind and the unchecked fields of a document, which must be one of `kinds`."""
    wanted = " or ".join(kinds)
    try:
        body = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not a saved {wanted}: it is not JSON ({error})") from None
    if not isinstance(body, dict) or not str(body.get("format")).startswith(_PREFIX):
        raise ValueError(f"{path} is not a saved {wanted}: photonic-qcn did not write it")
    kind = body.pop("format").removeprefix(_PREFIX)
    if kind not in kinds:
        raise ValueError(f"{path} holds a {kind}; give a {wanted} file")
    if "version" not in body:
        raise ValueError(f"{path} has no valid format version; save it again")
    return kind, SavedFields(body)


def read_record(path: PathLike, kind: str, schema: type[R]) -> R:
    """Open a document of one kind, of this release's format version or any earlier one."""
    return parse(schema, read_document(path, kind)[1], path)


def read_toml(path: PathLike, schema: type[R]) -> R:
    """Read a settings file that users write."""
    try:
        return parse(schema, tomllib.loads(read_text(path)), path)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
