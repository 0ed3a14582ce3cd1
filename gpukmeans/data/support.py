"""Which choices do not go together. They are all refused here."""

from __future__ import annotations

import re
from typing import Any

from gpukmeans.data.scaling import SCALES

KINDS = {
    "batch": "a 3-D X (a batch of problems)",
    "sparse": "a sparse matrix",
    "dataset": "a dataset on disk",
    "dask": "a Dask array",
    "stream": "an iterator of blocks",
}
_ONE_BY_ONE = "Pass one problem at a time."
_DENSE = "Pass a dense array, such as X.toarray()."
_UNBATCHED = {"batch": _ONE_BY_ONE}
_NOT_SPARSE = {"sparse": _DENSE}
_UNSCALED = {"sparse": _DENSE, "stream": "It is read only once: scale each block yourself."}
_MEANS = dict.fromkeys(
    ["metric='manhattan'", "metric='chebyshev'", "metric='haversine'"],
    "Use fit, or metric='euclidean' or 'cosine'.",
)
_ALL_PAIRS = "Pass a dense array that holds the distance of every pair."
_AVERAGING = dict.fromkeys(
    ["fit", "fit_bisecting", "fit_minibatch", "fit_bfr", "choose_k"],
    "Distances have no mean: use fit_medoids or KMedoids.",
)
_COORDINATES = {"metric='precomputed'": "It needs columns, and X holds only distances."}
_AS_GIVEN = {f"scale={scale!r}": "Leave scale out." for scale in SCALES}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LATITUDE = re.compile(r"lat|.*latitud.*")
_LONGITUDE = re.compile(r"lon|long|lng|.*longitud.*")

# For each function or option, what it cannot be used with, and what to do instead.
REFUSED: dict[str, dict[str, str]] = {
    "metric='manhattan'": _NOT_SPARSE,
    "metric='chebyshev'": _NOT_SPARSE,
    "metric='haversine'": _AS_GIVEN | _NOT_SPARSE,
    "metric='precomputed'": _AS_GIVEN | _UNBATCHED | _AVERAGING | {"sparse": _ALL_PAIRS},
    "scale='zscore'": _UNSCALED,
    "scale='minmax'": _UNSCALED,
    "scale='robust'": _UNSCALED,
    "fit_bisecting": _UNBATCHED,
    "fit_medoids": _UNBATCHED | _NOT_SPARSE,
    "fit_minibatch": {"batch": _ONE_BY_ONE, "dask": "Use fit."} | _MEANS,
    "fit_bfr": {"batch": _ONE_BY_ONE, "sparse": _DENSE, "dask": "Use fit."} | _MEANS,
    "choose_k": _UNBATCHED,
    "profile": _COORDINATES,
    "plot.clusters": _COORDINATES,
    "a score": _UNBATCHED,
    "davies_bouldin_score": _UNBATCHED | _NOT_SPARSE,
    "calinski_harabasz_score": _UNBATCHED | _NOT_SPARSE,
}
# These cannot work a block of rows at a time.
WHOLE = {
    "fit_bisecting",
    "fit_medoids",
    "a score",
    "davies_bouldin_score",
    "calinski_harabasz_score",
    "metric='manhattan'",
    "metric='chebyshev'",
    "scale='robust'",
}


def needing_all_rows(function: str, **options: Any) -> str | None:
    """Return the function or option, if there is one, for which stored rows must be loaded."""
    return next((feature for feature in _asked(function, options) if feature in WHOLE), None)


def _asked(function: str, options: dict[str, Any]) -> list[str]:
    return [function, *(f"{name}={value!r}" for name, value in options.items())]


def check_support(function: str, kind: str, **options: Any) -> None:
    """Refuse `function` on input of that kind (see `KINDS`) with these options, if it cannot be."""
    asked = _asked(function, options)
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
