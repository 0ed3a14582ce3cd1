"""Which choices do not go together. They are all refused here."""

from __future__ import annotations

import re
from typing import Any

from gpukmeans.algorithms.scaling import SCALES

KINDS = {
    "batch": "a 3-D X (a batch of problems)",
    "sparse": "a sparse matrix",
    "dataset": "a dataset on disk",
    "dask": "a Dask array",
    "stream": "an iterator of blocks",
}
_IN_MEMORY = "Load the rows, or a sample of them, into an array."
_ONE_BY_ONE = "Pass one problem at a time."
_DENSE = "Pass a dense array, such as X.toarray()."
_WHOLE = {"batch": _ONE_BY_ONE, "dataset": _IN_MEMORY, "dask": _IN_MEMORY}
_NEEDS_ROWS = {"sparse": _DENSE, "dataset": _IN_MEMORY, "dask": _IN_MEMORY}
_UNSCALED = {"sparse": _DENSE, "stream": "It is read only once: scale each block yourself."}
_MEANS = dict.fromkeys(
    ["metric='manhattan'", "metric='chebyshev'", "metric='haversine'"],
    "Use fit, or metric='euclidean' or 'cosine'.",
)
_AS_GIVEN = {f"scale={scale!r}": "Leave scale out." for scale in SCALES}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LATITUDE = re.compile(r"lat|.*latitud.*")
_LONGITUDE = re.compile(r"lon|long|lng|.*longitud.*")

# For each function or option, what it cannot be used with, and what to do instead.
REFUSED: dict[str, dict[str, str]] = {
    "metric='manhattan'": _NEEDS_ROWS,
    "metric='chebyshev'": _NEEDS_ROWS,
    "metric='haversine'": _AS_GIVEN | {"sparse": _DENSE},
    "scale='zscore'": _UNSCALED,
    "scale='minmax'": _UNSCALED,
    "scale='robust'": _NEEDS_ROWS | _UNSCALED,
    "fit_bisecting": _WHOLE,
    "fit_medoids": _WHOLE | {"sparse": _DENSE},
    "fit_minibatch": {"batch": _ONE_BY_ONE, "dask": "Use fit."} | _MEANS,
    "fit_bfr": {"batch": _ONE_BY_ONE, "sparse": _DENSE, "dask": "Use fit."} | _MEANS,
    "choose_k": {"batch": _ONE_BY_ONE},
    "a score": _WHOLE,
    "davies_bouldin_score": _WHOLE | {"sparse": _DENSE},
    "calinski_harabasz_score": _WHOLE | {"sparse": _DENSE},
}


def check_support(function: str, kind: str, **options: Any) -> None:
    """Refuse `function` on input of that kind (see `KINDS`) with these options, if it cannot be."""
    asked = [function, *(f"{name}={value!r}" for name, value in options.items())]
    for feature in asked:
        for other, advice in REFUSED.get(feature, {}).items():
            if other == kind or other in asked:
                raise ValueError(
                    f"{feature} cannot be used with {KINDS.get(other, other)}. {advice}"
                )


def check_places(metric: str, d: int, columns: tuple[str, ...] | None) -> None:
    """Refuse d columns, of these names if they have any, that "haversine" would misread."""
    if metric != "haversine":
        return
    if d != 2:
        raise ValueError(
            f"X has {d} column{'s' * (d > 1)}, but metric='haversine' takes 2. Pass only latitude "
            "and then longitude, in degrees."
        )
    if columns is None:
        return
    first, second = columns
    if _named(first, _LONGITUDE) > _named(first, _LATITUDE) or (
        _named(second, _LATITUDE) > _named(second, _LONGITUDE)
    ):
        raise ValueError(
            f"X has the columns {[first, second]}, but metric='haversine' takes latitude and then "
            f"longitude. Pass them in the order {[second, first]}."
        )


def _named(column: str, name: re.Pattern[str]) -> bool:
    return any(name.fullmatch(word.lower()) for word in _WORD.findall(column))
