"""Which module of an RLlib checkpoint played an agent, where its mapping always gives the same.

Asking a mapping many times would miss a rare choice, and one that follows the clock. So it is
watched as it answers, and must go by the agent's id alone.
"""

import logging
import os
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FrameType
from typing import Any

from gymnasium import spaces

from sonder_envs.adapters.generators import Generators, watching_globals
from sonder_envs.errors import InputError
from sonder_envs.plugins import raised
from sonder_policies.actors.reachable import Reachable
from sonder_policies.rllib.connectors import ARGUMENTS, INWARD, MODULES, arguments_of, runner_of

# The modules whose compiled functions answer by their arguments alone, and the exceptions.
PURE = ("builtins", "collections", "math", "re", "zlib", "_bisect", "_hashlib", "_operator")
IMPURE = ("hash", "id")


def module_for(agent: str, checkpoint: Path, id_here: Callable[[], Any]) -> Path:
    """In an Algorithm's checkpoint, the folder of the module that played the agent of that name.
    `id_here` gives its id in this environment, for a checkpoint that does not list its agents."""
    folder = checkpoint / MODULES
    names = sorted(each.parent.name for each in folder.glob(f"*/{ARGUMENTS}"))
    if not names:
        raise InputError(
            f"{checkpoint} holds no RLModule, as one of RLlib's old API stack does not"
        )
    if len(names) == 1:
        return folder / names[0]
    try:
        runner = runner_of(folder / names[0])
        agent_id = _id_at_home(agent, runner, id_here)
        # A callback may have given the env runners a mapping of their own.
        homes = [each for each in {checkpoint, runner} if each and (each / ARGUMENTS).exists()]
        chosen = sorted({_only_answer(_mapping_of(home), agent_id) for home in homes})
        if len(chosen) == 1 and chosen[0] in names:
            return folder / chosen[0]
        why = f"its policy_mapping_fn gives {' and '.join(map(repr, chosen))}"
    except InputError as error:
        why = str(error)
    except Exception as error:
        why = f"its policy_mapping_fn {raised(error)}"
    raise InputError(
        f"{checkpoint} does not say which of {names} played {agent!r}: {why}; name that module's "
        f"folder, in {folder}"
    )


def _id_at_home(agent: str, runner: Path | None, id_here: Callable[[], Any]) -> Any:
    """Sonder's names are text, and an id may be a number or a tuple."""
    actions = runner and arguments_of(runner / INWARD)[0][1]
    if not isinstance(actions, spaces.Dict):
        return id_here()
    if agent not in (ids := {str(key): key for key in actions}):
        raise InputError(f"its agents were {list(actions)}")
    return ids[agent]


def _mapping_of(folder: Path) -> Any:
    arguments, options = arguments_of(folder)
    return (options.get("config") or arguments[0])["policy_mapping_fn"]


def _only_answer(mapping: Any, agent_id: Any) -> str:
    package = str(getattr(mapping, "__module__", "")).partition(".")[0]
    before, causes = Reachable(mapping, package), list[str]()
    own = Generators(before.generators)

    def ask() -> str:
        return str(mapping(agent_id, _episode(causes)))

    def watched() -> str:
        sys.setprofile(lambda *event: causes.extend(_impure_call(*event)))
        try:
            return ask()
        finally:
            sys.setprofile(None)

    with watching_globals() as drawn, own.borrowed():
        states = own.digests()
        # A first call may import a module or compile a pattern. The thread has its own profiler.
        first = ask()
        with ThreadPoolExecutor(1) as thread:
            second = thread.submit(watched).result()
        has_drawn = own.digests() != states
    causes[:0] = ["draws at random"] * bool(drawn or has_drawn)
    if first != second or Reachable(mapping, package).may_differ_from(before):
        causes.append("keeps state between calls")
    if causes:
        raise InputError(f"its policy_mapping_fn {causes[0]}")
    return first


def _episode(causes: list[str]) -> Any:
    """A stand-in that tells of any use, even where the mapping catches the error."""

    def tell(*_: Any) -> Any:
        causes.append(cause := "reads the episode")
        raise InputError(f"its policy_mapping_fn {cause}")

    uses = ("__getattribute__", "__hash__", "__repr__", "__len__", "__eq__")
    return type("Episode", (), dict.fromkeys(uses, tell))()


def _impure_call(frame: FrameType, event: str, called: Any) -> list[str]:
    if frame.f_code is type(os.environ).__getitem__.__code__:
        return ["reads an environment variable"]
    # Looking up an id that is an Enum hashes it.
    if event != "c_call" or frame.f_code.co_name == "__hash__" or called is sys.setprofile:
        return []
    if any(each.f_globals is vars(logging) for each, _ in traceback.walk_stack(frame)):
        return []
    kind = owner if isinstance(owner := called.__self__, type) else type(owner)
    is_pure = (called.__module__ or kind.__module__) in PURE and called.__qualname__ not in IMPURE
    return [] if is_pure else [f"calls {called.__qualname__}, whose answer may change"]
