"""The one reader of the arrays that users pass in, from any library."""

from typing import Any

import numpy as np

from tma_jax.errors import InputError


def _without_tensors(values: Any) -> Any:
    """NumPy cannot read a PyTorch tensor that has gradients, is on a GPU or holds bfloat16."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        is_narrow_float = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_narrow_float else tensor).numpy()
    if isinstance(values, list | tuple) and values and not np.isscalar(values[0]):
        return [_without_tensors(value) for value in values]
    return values


def as_array(values: Any, name: str) -> np.ndarray:
    """A NumPy array from a list, or from an array of NumPy, JAX, PyTorch or pandas.

    Floats that NumPy lacks, such as bfloat16, become float32. `name` begins any message.
    """
    if hasattr(values, "toarray"):
        raise InputError(f"{name}: a sparse matrix; make it a dense array with `.toarray()`.")
    try:
        array = np.asarray(_without_tensors(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name}: cannot be read as an array ({error}).") from error
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8")) else array


def as_numbers(values: Any, name: str, dtype: type = np.float64) -> np.ndarray:
    """`as_array` as floats. A masked or missing value is NaN, and one too large is infinite."""
    array = as_array(values, name)
    if array.dtype.kind not in "biufO":
        raise InputError(f"{name}: expected an array of numbers, not of {array.dtype}.")
    try:
        with np.errstate(over="ignore"):
            numbers: np.ndarray = array.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: expected an array of numbers ({error}).") from error
    return np.where(values.mask, np.nan, numbers) if np.ma.isMaskedArray(values) else numbers
