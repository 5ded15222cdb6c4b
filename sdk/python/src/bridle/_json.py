"""JSON whose numbers keep every digit, and the digest that binds an approval to its call."""

import hashlib
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_quote = json.JSONEncoder(ensure_ascii=False).encode
# The server refuses a number that is longer, and spelling out 1e999999999 would take a gigabyte.
_MAX_DIGITS = 400


def encode(value: object, *, sort: bool = False) -> str:
    """Write anything that Pydantic can as JSON, with each Decimal as a number. Sorted, the text is canonical."""
    match value:
        case None | str() | int():
            return _quote(value)
        case float():
            return _digits(Decimal(str(value)))
        case Decimal():
            return _digits(value)
        case Mapping():
            members = [(k if isinstance(k, str) else encode(k).strip('"'), v) for k, v in value.items()]
            if sort:
                members.sort(key=lambda member: member[0])
            return "{" + ",".join([f"{_quote(k)}:{encode(v, sort=sort)}" for k, v in members]) + "}"
        case list() | tuple() | set() | frozenset():
            return "[" + ",".join([encode(item, sort=sort) for item in value]) + "]"
    # Pydantic's JSON mode would make text of a model's decimals, so it is kept for values with no parts.
    plain = _ANY.dump_python(value, by_alias=True)
    if type(plain) is type(value):
        plain = _ANY.dump_python(value, mode="json")
    return encode(plain, sort=sort)


def _digits(number: Decimal) -> str:
    if not number.is_finite() or abs(number.adjusted()) > _MAX_DIGITS:
        raise ValueError(f"a number must be finite, and have at most {_MAX_DIGITS} digits")
    text = format(number, "f") if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _fraction(text: str) -> float | Decimal:
    near, exact = float(text), Decimal(text)
    return near if Decimal(repr(near)) == exact else exact


def decode(text: str | bytes | bytearray, fraction: Callable[[str], object] = _fraction) -> Any:
    """Read JSON. A fraction is a float if that loses no digit, and otherwise a Decimal."""
    return json.loads(text, parse_float=fraction)


def like(value: Any, original: Any) -> Any:
    """Return the original if policy left it whole, and otherwise what is left, with its Decimals as they were."""
    if encode(value, sort=True) == encode(original, sort=True):
        return original
    decimals = set(_decimals(_ANY.dump_python(original)))
    return decode(encode(value), lambda text: Decimal(text) if Decimal(text) in decimals else _fraction(text))


def _decimals(value: object) -> list[Decimal]:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return [d for part in (value.values() if isinstance(value, dict) else value) for d in _decimals(part)]
    return [value] if isinstance(value, Decimal) else []


def sha256(*parts: object) -> str:
    """Hash the canonical JSON of a list."""
    return hashlib.sha256(encode(parts, sort=True).encode(errors="surrogatepass")).hexdigest()
