"""What the cells of a log's columns mean."""

import ast
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from sonder_envs.errors import InputError
from sonder_envs.events import events_in
from sonder_envs.table_files import FORMULA_STARTS

NOT_AVAILABLE = ("nan", "-nan", "#n/a", "<na>", "nat")
INFINITE = ("inf", "-inf", "infinity", "-infinity")
BROKEN = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
WHOLE = re.compile(r"(-?[0-9]+)(?:\.0+|,00)|\[ *(-?[0-9]+)(?:\.0*)?\]")
# As R writes 100000, and numpy.savetxt any number.
SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?e\+[0-9]{2}")
SHORTENED = re.compile(r"[0-9.e\]],?\s+\.\.\.,?\s")
# Thousands that cannot be a fraction: they have spaces, another mark after them, or several groups.
GROUPED = re.compile(
    r"-?[1-9]\d{0,2}(?=(?P<mark>[ ,.']))(?![,.]\d{3}$)((?P=mark)\d{3})+((?!(?P=mark))[.,]\d+)?"
)
# A terminal's controls, marks of no width, and joiners where no script or emoji needs them.
INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e"
    r"\u2060-\u2069\ufeff]|(?<![^ -~])[\u200c\u200d]+|[\u200c\u200d]+(?![^ -~])"
)
LOOK_ALIKES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
LOOK_ALIKES |= dict.fromkeys([0x2010, 0x2011, 0x2212], "-")
# Names as Python, NumPy and R print a list of them.
LISTED = re.compile(r"[\[({].*[\])}]|(?:c|set|list|character)\(.*\)", re.DOTALL)
QUOTED = re.compile(r"'(?:[^'\\\n]|\\.)*'|\"(?:[^\"\\\n]|\\.)*\"")
NUMPY_SCALAR = re.compile(r"\bnp\.(?:\w+\(([^()]*)\)|(True|False)_)")
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MOST_ENTRIES, MOST_SPELLED, DIGEST = 4096, 8, "view-"


def visible(text: str) -> str:
    """Texts that look alike become equal."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", INVISIBLE.sub("", text).translate(LOOK_ALIKES))
    return text.strip()


def is_single(cell: Any) -> bool:
    """A DataFrame's cell may also hold a list, a dict or an array."""
    return isinstance(cell, str | bytes) or not hasattr(cell, "__len__")


def text_of(cell: Any) -> str:
    return visible(str(cell) if is_single(cell) else label_of(cell))


def is_absent(cell: Any) -> bool:
    """Whether it is blank, or says so as R, NumPy or pandas would."""
    text = text_of(cell) if is_single(cell) else "many"
    return not text or text == "NA" or text.lower() in NOT_AVAILABLE


def label_in(cell: Any) -> str:
    """A spreadsheet may show 12 as 12.00, and keep the apostrophe that guards a name."""
    if isinstance(cell, np.integer):
        return str(cell)
    text = text_of(cell)
    if text and (is_absent(text) or text.lower() in INFINITE or text in BROKEN):
        raise InputError(f"is {text}")
    if whole := WHOLE.fullmatch(text):
        return whole[1] or whole[2]
    if SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    if text.startswith("[") and SHORTENED.search(text):
        raise InputError("is an array that was shortened with '...'; save it as Parquet or NPZ")
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def label_or_blank(cell: Any) -> str:
    """For a column in which a blank has a meaning, since R and NumPy cannot write one."""
    return "" if is_absent(text := text_of(cell)) else label_in(text)


def amount_in(cell: Any) -> float | None:
    """NaN for a blank, and None for what is no number."""
    text = unicodedata.normalize("NFKC", label_in(cell)).lower()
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


def amounts_in(cell: Any) -> dict[str, float]:
    """Names with `|` between them, a list of names, or amounts by name."""
    try:
        given = _parsed(label_or_blank(cell)) if is_single(cell) else cell
        if not isinstance(given, Mapping):
            given = list(given)
            # Parquet's maps come as lists of pairs.
            if not all(isinstance(name, str) for name in given):
                given = dict(given)
        amounts = events_in({"events": given})
    except InputError:
        raise
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"cannot be read as names or amounts: {cell!r:.40}") from None
    return {visible(name): amount for name, amount in amounts.items()}


def _parsed(text: str) -> Any:
    if not (LISTED.fullmatch(text) or text.startswith(("[", "{"))):
        return [name for name in map(visible, text.split("|")) if name]
    with suppress(ValueError):
        return json.loads(text)
    text = NUMPY_SCALAR.sub(r"\1\2", text)
    # Python would join the names of a NumPy array, which have no commas between them.
    if re.fullmatch(r"[a-z]*[\[({][\s,0]*[\])}]", QUOTED.sub("", text)):
        return [ast.literal_eval(name) for name in QUOTED.findall(text)]
    return ast.literal_eval(text)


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
