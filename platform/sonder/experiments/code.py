"""Digests of the users' code that a trial would run. The code is read, and never imported."""

import ast
import hashlib
import importlib.util
import re
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from sonder.runs.trust import named_code

REFERENCE = re.compile(r"\s*([^\W\d][\w.]*):[^\W\d][\w.]*\s*")
OUR_PACKAGES = ("sonder", "sonder_cluster", "sonder_policies", "sonder_envs")
IMPORTERS = ("import_module", "__import__")


class CodeDigests:
    """Each module is read once, so take a new one to see later edits."""

    def __init__(self) -> None:
        self._digests: dict[str, str | None] = {}
        importlib.invalidate_caches()

    def stamp(self, config: dict[str, Any]) -> dict[str, Any]:
        """`config` with `code`, a digest for each module that it names, if it names any. A module
        that cannot be found keeps the digest that it has."""
        code = dict(config.get("code", {}))
        for module in sorted({*_named_modules([config, named_code(config, "the sweep")])}):
            if module not in self._digests:
                self._digests[module] = _digest(module)
            if digest := self._digests[module]:
                code[module] = digest
        return config | {"code": code} if code else config


def _named_modules(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _named_modules(each)
    elif isinstance(value, str) and (match := REFERENCE.fullmatch(value)):
        yield match[1]


def _digest(named: str) -> str | None:
    """Of the module, and of all that it imports from its own package or from local files."""
    sources: dict[str, bytes] = {}
    waiting, seen = [named], set()
    while waiting:
        if (name := waiting.pop()) in seen or not name:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        spec = _find(name)
        if spec is None or not spec.has_location or not (file := Path(spec.origin or "")).is_file():
            continue
        if name.partition(".")[0] == named.partition(".")[0] or not _is_installed(file):
            sources[name] = file.read_bytes()
            if file.suffix == ".py":
                waiting += _imports(sources[name], spec.parent or "")
    digests = (hashlib.sha256(sources[name]).digest() for name in sorted(sources))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16] if sources else None


def _find(name: str) -> ModuleSpec | None:
    """`find_spec` of a dotted name would import its parents."""
    top, *parts = name.split(".")
    if top in OUR_PACKAGES or not top.isidentifier():
        return None
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    folders = list(spec.submodule_search_locations or ()) if spec else []
    for part in parts:
        spec = PathFinder.find_spec(part, folders) if part else None
        folders = [str(Path(folder, part)) for folder in folders]
    if spec and parts:
        spec.name = name
    return spec


def _is_installed(file: Path) -> bool:
    in_python = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_python or bool({"site-packages", "dist-packages"} & set(file.parts))


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that may be a module which the source imports, at its top or in a function."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=module, names=names, level=level):
                    with suppress(ImportError):
                        base = importlib.util.resolve_name("." * level + (module or ""), package)
                        yield from (f"{base}.{alias.name}" for alias in names)
                case ast.Call(
                    func=ast.Name(id=called) | ast.Attribute(attr=called),
                    args=[ast.Constant(value=str(module)), *_],
                ) if called in IMPORTERS:
                    with suppress(ImportError):
                        yield importlib.util.resolve_name(module, package)
                case ast.Constant(value=str(text)):
                    yield from _named_modules(text)
