import os.path

import pytest

from sonder_envs.errors import InputError
from sonder_envs.plugins import load_callable, load_object


def test_loads_a_name_and_a_dotted_name():
    assert load_object("os.path:join") is os.path.join
    assert load_object("os:path.join") is os.path.join


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("os.path", "not of the form"),
        ("my/file.py:measure", "not of the form"),
        ("no_such_package.module:name", "no module named 'no_such_package'"),
        ("os.path:jion", "did you mean 'join'"),
        ("os:sep", "is a str, not a function"),
    ],
)
def test_names_what_is_wrong(reference, message):
    with pytest.raises(InputError, match=message):
        load_callable(reference)


def test_a_fault_inside_the_module_is_not_blamed_on_its_name(tmp_path, monkeypatch):
    (tmp_path / "needs_more.py").write_text("import absent_dependency\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"importing needs_more raised .*absent_dependency"):
        load_object("needs_more:name")
