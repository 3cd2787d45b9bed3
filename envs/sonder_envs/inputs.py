"""Reading what users write: text files, TOML, and tables of settings."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from sonder_envs.errors import InputError, unknown

MAX_TEXT_BYTES = 16 * 2**20

Model = TypeVar("Model", bound=BaseModel)


class Settings(BaseModel):
    """A table of settings that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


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
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: {error}") from None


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
