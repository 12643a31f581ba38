"""Versioned JSON documents and TOML settings, checked by pydantic."""

import json
import tomllib
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from photonic_qcn.files.atomic import PathLike, read_text, write_text

FORMAT_VERSION = 1
_PREFIX = "photonic-qcn/"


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

    def __eq__(self, other: object) -> bool:
        # pydantic compares fields with ==, which arrays do not answer with one truth value.
        return type(other) is type(self) and self.model_dump() == other.model_dump()

    def replace(self: "R", **changes: Any) -> "R":
        """A checked copy with some fields changed."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return parse(type(self), fields | changes, type(self).__name__)


R = TypeVar("R", bound=Record)


def parse(schema: type[R], content: Any, source: PathLike) -> R:
    """Check `content` against `schema`; the error is one line that names the first bad field."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        # A misspelt key is both unknown and missing, and the unknown one is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        field = ".".join(map(str, fault["loc"]))
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "unknown key; check its spelling"
        raise ValueError(f"{source}: {field + ': ' if field else ''}{reason}") from None


def write_document(path: PathLike, kind: str, record: Record) -> None:
    """Save a record under a header that names its kind and the format's version."""
    body = {"format": _PREFIX + kind, "version": FORMAT_VERSION} | record.model_dump(mode="json")
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in body.items()
    )
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_document(path: PathLike, *kinds: str) -> tuple[str, dict[str, Any]]:
    """The kind and the unchecked body of a saved document, which must be one of `kinds`."""
    wanted = " or ".join(kinds)
    try:
        body = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not a saved {wanted}: it is not JSON ({error})") from None
    if not isinstance(body, dict) or not str(body.get("format")).startswith(_PREFIX):
        raise ValueError(f"{path} is not a saved {wanted}: photonic-qcn did not write it")
    kind, version = body.pop("format").removeprefix(_PREFIX), body.pop("version", None)
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{path} has no valid format version; save it again")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade photonic-qcn"
        )
    if kind not in kinds:
        raise ValueError(f"{path} holds a {kind}; give a {wanted} file")
    return kind, body


def read_toml(path: PathLike, schema: type[R]) -> R:
    """Read a settings file that users write."""
    try:
        return parse(schema, tomllib.loads(read_text(path)), path)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
