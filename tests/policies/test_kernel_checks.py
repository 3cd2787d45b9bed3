"""No build of a kernel is used unless it agrees with NumPy."""

import copy

import numba
import numpy as np
import pytest

from sonder_envs.errors import RunError
from sonder_policies.kernels import checking, references, sparse
from sonder_policies.kernels.adam import adam
from sonder_policies.kernels.compiling import over_seeds
from sonder_policies.kernels.samples import samples


def adam_arguments(seeds):
    ones = np.ones((seeds, 40), np.float32)
    return ones, ones.copy(), np.zeros((2, seeds, 40), np.float32), 1, 0.5


@pytest.mark.parametrize("seeds", [1, 2], ids=["one thread", "two"])
def test_a_cached_build_that_disagrees_is_never_called(seeds, monkeypatch):
    adam(*adam_arguments(seeds))
    loaded_anew, right = over_seeds(1)(adam.__wrapped__), references.adam
    monkeypatch.setattr(references, "adam", lambda *given: right(*given[:-1], 1.1 * given[-1]))
    arguments = adam_arguments(seeds)
    for _ in range(2):
        with pytest.raises(RunError, match="'adam' disagrees with NumPy"):
            loaded_anew(*arguments)
    assert (arguments[0] == 1).all()
    monkeypatch.undo()
    loaded_anew(*arguments)
    assert arguments[0] == pytest.approx(0.5)


@pytest.mark.parametrize("wrong", [0.0, np.nan])
def test_a_new_build_that_disagrees_is_never_called(wrong):
    def adam(share, weight, gradient, moments, step, rate):
        weight[0, 0] = wrong

    kernel, arguments = checking.checked(numba.njit(adam)), adam_arguments(1)
    with pytest.raises(RunError, match="disagrees"):
        kernel((0, 1), *arguments)
    assert (arguments[0] == 1).all() and not kernel.signatures


@pytest.mark.parametrize(
    ("kernel", "written"),
    [
        ("forward", 2),
        ("backward", 5),
        ("adam", 2),
        ("fit", 11),
        ("learn", 11),
        ("write_choices", 3),
        ("write_transitions", 6),
    ],
)
def test_a_check_would_notice_any_result_left_unwritten(kernel, written):
    before = next(samples(kernel))
    after = copy.deepcopy(before)
    getattr(references, kernel)(*after)
    pairs = zip(checking.arrays_in(before), checking.arrays_in(after), strict=True)
    assert sum(not checking.agree((one,), (other,)) for one, other in pairs) == written


def test_a_rows_list_has_nan_and_neither_zero():
    listing = numba.njit(lambda values, places: sparse.list_nonzero(values, places))
    values, places = np.zeros(32, np.float32), np.zeros(32, np.uint32)
    values[[0, 1, 2, 3, 8, 20, 31]] = 1, -1, np.nan, 2, 3, -0.0, 4
    assert places[: listing(values, places)].tolist() == [0, 1, 2, 3, 8, 31]
