"""A log as columns of text, whatever its format, and what each cell means."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.events import events_in
from sonder_envs.table_files import FORMULA_STARTS

VIEWS = ("observation", "next_observation", "action_mask", "next_action_mask")
ENDINGS = ("terminated", "truncated", "done")
COUNTERS = ("step", "timestep", "t")
MEANINGFUL = ("episode", "agent", "state", "action", "next_state", "events", *ENDINGS, *VIEWS)
# They are no events. A reward above all is what the moves must show, so it is never read.
UNREAD = ("", "reward", "rewards", "return", "seed", "index", "id", "time", "timestamp", "date")
NOT_NUMBERS = ("nan", "-nan", "inf", "-inf", "infinity", "-infinity", "#n/a", "<na>")
# What R, and a spreadsheet's broken formula, leave in place of a value.
LOST = ("NA", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
# Thousands that cannot be a fraction: they have spaces, another mark after them, or several groups.
GROUPED = re.compile(
    r"-?[1-9]\d{0,2}(?=(?P<mark>[ ,.']))(?![,.]\d{3}$)((?P=mark)\d{3})+((?!(?P=mark))[.,]\d+)?"
)
# Names are printed, and a terminal would obey these.
CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f]")
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MOST_ENTRIES, MOST_SPELLED, DIGEST = 4096, 8, "view-"

Meaning = TypeVar("Meaning")


class Column(NamedTuple):
    codes: Array
    """[rows], into `texts`."""
    texts: Any
    """A list of text or, in a column of VIEWS, any sequence of observations or masks."""

    @classmethod
    def of(cls, values: Array) -> "Column":
        distinct, codes = np.unique(values, return_inverse=True)
        return cls(codes, distinct.astype(str).tolist())


class Sheet(NamedTuple):
    columns: dict[str, Column]
    place: Callable[[int], str]

    @property
    def rows(self) -> int:
        return len(self.columns["action"].codes)

    def fault(self, rows: Array, problem: str) -> None:
        """Refuses the first of the marked rows, if there is any."""
        if rows.any():
            raise InputError(f"{self.place(int(rows.argmax()))}: {problem}")

    def read(self, name: str, meaning: Callable[[Any], Meaning]) -> list[Meaning]:
        """What each of the column's distinct texts means."""
        column, meanings = self.columns[name], []
        for code, text in enumerate(column.texts):
            try:
                meanings.append(meaning(text))
            except InputError as error:
                self.fault(column.codes == code, f"{name} {error}")
        return meanings


def meaning_at(
    sheet: Sheet, name: str, meaning: Callable[[Any], Meaning]
) -> Callable[[int], Meaning | None]:
    """Reads one row's cell at a time, for a column whose meanings would fill the memory."""
    if (column := sheet.columns.get(name)) is None:
        return lambda row: None
    meaning_of = cache(lambda code: meaning(column.texts[code]))

    def read(row: int) -> Meaning:
        try:
            return meaning_of(column.codes[row])
        except InputError as error:
            raise InputError(f"{sheet.place(row)}: {name} {error}") from None

    return read


def key_of(name: str) -> str:
    """A column of ours under its usual spelling, and any other as the user wrote it."""
    key = re.sub(r"[\s_-]+", "_", name.lower())
    key = {"nextstate": "next_state", "event": "events", "terminal": "terminated"}.get(key, key)
    return key if key in (*MEANINGFUL, *COUNTERS, *UNREAD) else CONTROLS.sub("", name)


def label_in(text: str) -> str:
    """A spreadsheet may show 12 as 12.00, and keep the apostrophe that guards a name."""
    text = unicodedata.normalize("NFC", CONTROLS.sub("", text).strip())
    if text.lower() in NOT_NUMBERS or text in LOST:
        raise InputError(f"is {text}")
    if whole := re.fullmatch(r"(-?[0-9]+)(?:\.0+|,00)", text):
        return whole[1]
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def amount_in(text: str) -> float | None:
    """NaN for a blank, and None for what is no number."""
    text = unicodedata.normalize("NFKC", label_in(text)).lower().replace("\N{MINUS SIGN}", "-")
    if grouped := GROUPED.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    if re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", text):
        raise InputError(f"is {text}, which may be thousands or a fraction; write it with no comma")
    try:
        amount = TRUTHS[text] if text in TRUTHS else float(text.replace(",", ".") or "nan")
    except ValueError:
        return None
    if abs(amount) > 1e100:
        raise InputError(f"is {text:.40}, which is too large")
    return amount


def flag_in(text: str) -> bool:
    amount = amount_in(text)
    if amount is None or not (amount in (0, 1) or math.isnan(amount)):
        raise InputError(f"must be 0, 1, true or false, not {text!r:.40}")
    return amount == 1


def amounts_in(text: str) -> dict[str, float]:
    """Names with `|` between them, or JSON as `info["events"]` would be."""
    text = label_in(text)
    if not text.startswith(("{", "[")):
        return events_in({"events": [name.strip() for name in text.split("|") if name.strip()]})
    try:
        amounts = events_in({"events": json.loads(text)})
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"cannot be read: {error}") from None
    return {CONTROLS.sub("", name): amount for name, amount in amounts.items()}


def label_of(value: Any) -> str:
    """The same text for equal observations in any process: a few entries, or a digest of many."""
    entries = [str(entry) for entry in _entries(value)]
    if len(entries) == 1:
        return entries[0]
    if len(entries) <= MOST_SPELLED:
        return f"({' '.join(entries)})"
    return DIGEST + hashlib.blake2b(" ".join(entries).encode(), digest_size=8).hexdigest()


def _entries(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str) if key != "action_mask"]
    if isinstance(value, list | tuple):
        for part in value:
            yield from _entries(part)
        return
    array = np.asarray(value)
    if array.dtype.kind not in "biufU":
        raise InputError(f"must hold numbers or text, not {value!r:.60}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError("holds a NaN")
    if array.size > MOST_ENTRIES:
        yield DIGEST + hashlib.blake2b(array.tobytes(), digest_size=8).hexdigest()
        return
    for entry in array.ravel().tolist():
        yield int(entry) if not isinstance(entry, str) and entry % 1 == 0 else entry
