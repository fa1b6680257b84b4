"""Records to JSON and back, bit for bit.

Reading follows the records' type annotations, so a file never names a class or runs code. Unknown
fields are passed over and missing ones take their defaults, which lets records grow.
"""

import base64
import dataclasses
import types
from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_json

Decoder = Callable[[Any], Any]
SCALARS = {bool: "boolean", int: "number", float: "number", str: "string"}


def encode(value: object) -> bytes:
    """JSON has no NaN or Infinity, so those become strings."""
    return to_json(value, inf_nan_mode="strings", fallback=_plain)


def _plain(value: np.ndarray | np.generic) -> object:
    if value.ndim == 0 or (value.ndim == 1 and value.dtype == np.float64):
        return value.tolist()
    return {"dtype": value.dtype.str, "shape": value.shape, "base64": text(value.tobytes())}


def text(data: bytes) -> str:
    """Not pydantic's base64, whose URL-safe alphabet the viewers do not read."""
    return base64.b64encode(data).decode()


def _array(plain: Any) -> np.ndarray:
    if isinstance(plain, list):
        return np.array(plain, np.float64)
    dtype = np.dtype(plain["dtype"])
    if dtype.kind not in "fiub":
        raise ValueError(f"an array of {dtype}")
    return np.frombuffer(base64.b64decode(plain["base64"]), dtype).reshape(plain["shape"]).copy()


def _fields(hint: Any) -> dict[str, Any] | None:
    if not isinstance(hint, type) or get_origin(hint):
        return None
    if issubclass(hint, BaseModel):
        return {name: field.annotation for name, field in hint.model_fields.items()}
    return get_type_hints(hint) if dataclasses.is_dataclass(hint) else None


def _without_none(hint: Any) -> Any:
    if get_origin(hint) in (Union, types.UnionType):
        (hint,) = set(get_args(hint)) - {types.NoneType}
    return hint


def _is_array(hint: Any) -> bool:
    origin = get_origin(hint) or hint
    return origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray"


def _items(hint: Any) -> tuple[Any, ...] | None:
    """The types in a tuple, named or not."""
    if get_origin(hint) is tuple:
        return get_args(hint)
    return tuple(get_type_hints(hint).values()) if hasattr(hint, "_fields") else None


@cache
def decoder(hint: Any) -> Decoder:
    """A function from parsed JSON to a value of this type."""
    if (required := _without_none(hint)) is not hint:
        inner = decoder(required)
        return lambda plain: None if plain is None else inner(plain)
    if _is_array(hint):
        return _array
    if (fields := _fields(hint)) is not None:
        named = [(name, decoder(field)) for name, field in fields.items()]
        return lambda plain: hint(**{name: to(plain[name]) for name, to in named if name in plain})
    if items := _items(hint):
        each = [decoder(item) for item in items if item is not Ellipsis]
        if items[-1] is Ellipsis:
            return lambda plain: tuple(map(each[0], plain))
        build = getattr(hint, "_make", tuple)
        return lambda plain: build(to(part) for to, part in zip(each, plain, strict=True))
    if hint is bytes:
        return base64.b64decode
    if get_origin(hint) is Literal:
        return lambda plain: get_args(hint)[get_args(hint).index(plain)]
    if hint in SCALARS or (isinstance(hint, type) and issubclass(hint, Enum)):
        return hint
    return lambda plain: plain  # Such as a path, which its pydantic model converts.


def schema(hint: Any) -> dict[str, Any] | None:
    """The plain subset of JSON Schema that Foxglove and Lichtblick read; None if it has no form."""
    hint = _without_none(hint)
    if _is_array(hint):
        return {"type": "array", "items": {"type": "number"}} if "float64" in str(hint) else None
    if (fields := _fields(hint)) is not None:
        return object_schema(fields)
    if items := _items(hint):
        first = schema(items[0]) if len(set(items) - {Ellipsis}) == 1 else None
        return {"type": "array", "items": first} if first and first["type"] != "array" else None
    if hint is bytes:
        return {"type": "string", "contentEncoding": "base64"}
    return {"type": SCALARS.get(hint, "string")}


def object_schema(fields: dict[str, Any]) -> dict[str, Any]:
    properties = {name: form for name, hint in fields.items() if (form := schema(hint))}
    return {"type": "object", "properties": properties}
