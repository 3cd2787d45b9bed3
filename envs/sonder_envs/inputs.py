"""Reading what users write: text files, TOML, JSON, and tables of settings."""

import inspect
import json
import tomllib
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ParamSpec, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sonder_envs.errors import InputError, unknown

MAX_TEXT_BYTES = 16 * 2**20
# Whatever copies, prints or stores a value recurses into it.
MAX_DEPTH = 100
TOO_DEEP = f"lists and tables are nested more than {MAX_DEPTH} deep"

Model = TypeVar("Model", bound=BaseModel)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Settings(BaseModel):
    """A table of settings that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _whole_numbers(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        fields = cls.model_fields
        changed = {key: new for key, old in values.items() if (new := as_whole(old)) is not old}
        wanted = (key for key in changed if key in fields and _takes_int(fields[key].annotation))
        return values | {key: changed[key] for key in wanted}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle may be older than a field, and than the code that made its cached values."""
        stored = state["__dict__"]
        values = {
            name: stored[name] if name in stored else field.get_default(call_default_factory=True)
            for name, field in type(self).model_fields.items()
        }
        super().__setstate__(state | {"__dict__": values})


def as_whole(value: Any) -> Any:
    """1e6 or a NumPy integer as an int, and anything else as it is.

    From 2**53 on, a float may not be the number that was written.
    """
    if isinstance(value, int) or not isinstance(value, Real):
        return value
    is_exact = isinstance(value, Integral) or (abs(float(value)) < 2**53 and value % 1 == 0)
    return int(value) if is_exact else value  # type: ignore[call-overload]


def whole_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets a function's int parameters take 1e6, as settings do, and refuses 2.5 for them."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            if value is not None and _takes_int(signature.parameters[name].annotation):
                bound.arguments[name] = whole = as_whole(value)
                if not isinstance(whole, int):
                    raise InputError(f"{name} must be a whole number, not {value!r:.60}")
        return function(*bound.args, **bound.kwargs)

    return call


def _takes_int(annotation: Any) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(map(_takes_int, get_args(annotation)))
    return annotation is int


def read_text(path: Path) -> str:
    try:
        size = path.stat().st_size
        if size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: {size / 2**20:.1f} MB is over the limit of 16 MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return parse_shallow(tomllib.loads, text)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def parse_json(text: str | bytes) -> Any:
    """Raises a ValueError for any fault, without naming the file."""
    return parse_shallow(json.loads, text)


def parse_shallow(parse: Callable[[Any], Any], text: str | bytes) -> Any:
    try:
        value = parse(text)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    if _is_too_deep(value):
        raise InputError(TOO_DEEP)
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = (each for each in level if isinstance(each, (dict, list, tuple)))
        level = [v for each in nests for v in (each.values() if isinstance(each, dict) else each)]
    return bool(level)


def validate(model: type[Model], values: Mapping[str, Any], source: str) -> Model:
    """Builds `model` from a user's values, or names the first key that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelled key also makes the right one missing; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = [str(part) for part in fault["loc"] if part != "[key]"]
    if fault["type"] == "extra_forbidden":
        key = place.pop()
        problem = str(unknown("key", key, _keys_at(model, place)))
    elif fault["type"] == "missing":
        problem = f"the key {place.pop()!r} is missing"
    elif fault["type"] == "value_error":
        problem = str(fault["ctx"]["error"])
    elif _is_too_deep(fault["input"]):
        problem = TOO_DEEP
    elif fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        problem = str(unknown("value", str(fault["input"]), choices))
    else:
        problem = f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r:.60}"
    raise InputError(": ".join(filter(None, [source, ".".join(place), problem])))


def _keys_at(model: type[BaseModel], place: list[str]) -> list[str]:
    """The keys of the table that `place` leads to; names and indices in it are passed over."""
    for part in place:
        if part in model.model_fields:
            model = _model_within(model.model_fields[part].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)


def grid_rows(text: str) -> list[tuple[int, str]]:
    """A drawn map's rows with their line numbers, without padding or blank lines."""
    lines = enumerate(text.splitlines(), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]
