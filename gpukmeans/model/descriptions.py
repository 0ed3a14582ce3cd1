"""Say in a line what sets each cluster apart, such as "high spend, few visits, mostly North"."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.model.segments import Numbers, Segments, Values

# Contrasts run from −1 to 1. At the first, a cluster's rows lie on average at the 62nd percentile
# of all rows, or have a value 25 points more often. At the second they lie at the 95th.
NOTABLE = 0.25
EXTREME = 0.9
MOST_FEATURES = 4  # in a line; more say more, and are less easily remembered
MOST_OTHERS = 2  # likewise, of the columns that the model does not use
FEWEST_ROWS = 5  # of a cluster that those describe; with fewer, any value is common by chance
LARGEST_COUNT = 100  # a plural's median, beyond which it is an amount such as "sales"

_PLURAL = re.compile(r"(?i)[a-z _]*[^\W\d_sui]s")
# These mean nothing without their column's name.
_VAGUE = re.compile(r"(?i)[\W\d]*.?[\W\d]*|yes|no|true|false|none|other|unknown|low|medium|high")


def descriptions(segments: Segments) -> list[str]:
    """Return each cluster's line. Features come first, and the greatest contrast leads."""
    columns = segments.columns
    values = Counter(v for column in columns if isinstance(column, Values) for v in column.values)
    strengths = np.array([strength(column) for column in columns]).reshape(-1, len(segments.sizes))
    is_feature = np.array([column.is_feature for column in columns], bool)
    lines = []
    for c, size in enumerate(segments.sizes):
        ranked = np.argsort(-strengths[:, c], stable=True)
        notable = ranked[strengths[ranked, c] >= NOTABLE]
        others = notable[~is_feature[notable]][: MOST_OTHERS * (size >= FEWEST_ROWS)]
        chosen = [columns[j] for j in (*notable[is_feature[notable]][:MOST_FEATURES], *others)]
        phrases = [
            _of_numbers(column, c) if isinstance(column, Numbers) else _of_values(column, c, values)
            for column in chosen
        ]
        lines.append(", ".join(phrases) or ("near the average" if size else "no rows"))
    return lines


def strength(column: Numbers | Values) -> HostArray:
    """Return how far each cluster stands out in a column, from 0 to 1."""
    found = (
        np.abs(column.contrasts) if isinstance(column, Numbers) else column.contrasts.max(axis=1)
    )
    result: HostArray = np.nan_to_num(found)
    return result


def _of_numbers(column: Numbers, c: int) -> str:
    contrast = column.contrasts[c]
    above = contrast > 0
    if column.binary:
        share = column.means[c] if above else 1 - column.means[c]
        return f"{column.name} {_how_often(share)} {int(above)}"
    counts = column.whole and column.medians[-1] <= LARGEST_COUNT and _PLURAL.fullmatch(column.name)
    below_word, above_word = ("few", "many") if counts else ("low", "high")
    very = "very " * bool(abs(contrast) >= EXTREME)
    return f"{very}{above_word if above else below_word} {column.name}"


def _of_values(column: Values, c: int, uses: Counter[str]) -> str:
    place = column.contrasts[c].argmax()
    value = column.values[place]
    phrase = f"{_how_often(column.shares[c, place])} {value}"
    return f"{column.name} {phrase}" if uses[value] > 1 or _VAGUE.fullmatch(value) else phrase


def _how_often(share: float) -> str:
    return "all" if share == 1 else "mostly" if share > 0.5 else "often"
