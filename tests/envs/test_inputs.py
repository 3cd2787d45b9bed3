import numpy as np
import pytest
from pydantic import Field

from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings, parse_json, parse_toml, validate, whole_arguments


class Example(Settings):
    count: int | None = Field(None, strict=True)
    anything: object = None


@whole_arguments
def example(count: int | None = None, anything: object = None):
    return Example.model_construct(count=count, anything=anything)


READERS = [example, lambda **values: validate(Example, values, "")]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("value", [1e6, np.int64(10**6), np.float32(1e6)])
def test_a_whole_number_may_have_any_numeric_type(read, value):
    found = read(count=value, anything=2.0)
    assert repr((found.count, found.anything)) == "(1000000, 2.0)"


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("value", [2.5, float("inf"), float("nan"), 2.0**53, "3"])
def test_what_is_not_exactly_whole_is_refused(read, value):
    with pytest.raises(InputError, match="count"):
        read(count=value)


@pytest.mark.parametrize("depth", [150, 1000])
def test_deep_nesting_is_refused_in_every_form(depth):
    lists, keys = "[" * depth + "]" * depth, ".".join("a" * depth)
    tables = "{a = " * depth + "1" + "}" * depth
    for text in (f"a = {lists}", f"a = {tables}", f"{keys} = 1", f"[{keys}]"):
        with pytest.raises(InputError, match=r"mine\.toml: .* nested more than 100 deep"):
            parse_toml(text, "mine.toml")
    with pytest.raises(InputError, match="nested more than 100 deep"):
        parse_json(lists)
    value = []
    for _ in range(depth):
        value = [value]
    with pytest.raises(InputError, match=r"count: .* nested more than 100 deep"):
        validate(Example, {"count": value}, "")
