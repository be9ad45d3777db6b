"""The phenotype tagger as a transformer of notes."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from oncorisk.jobs.notebook.conventions import index_of
from oncorisk.models.phenotypes.combined import load_combined
from oncorisk.models.phenotypes.findings import FIELDS, Phenotypes
from oncorisk.models.phenotypes.rules import RulesTagger

_NUMBERS = dict.fromkeys(("grade", "size_mm", "nodes_positive"), float)


class PhenotypeTagger(TransformerMixin, BaseEstimator):
    """Reads each note's tumour by the rules, together with the BERT tagger that `checkpoint` names, if any.

    X is one column of text, in which None and NaN are empty notes. It needs no fitting.
    """

    def __init__(self, *, checkpoint: str | Path | None = None) -> None:
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """A row for each note and a column for each field, with NaN where the note does not say."""
        values = [{field: each.value for field, each in found.items()} for found in self._tag(_texts(X))]
        return pd.DataFrame(values, index_of(X), list(FIELDS)).astype(
            dict.fromkeys(FIELDS, object) | _NUMBERS
        )

    def evidence(self, X: Any) -> pd.DataFrame:
        """A row for each answer, with the words that it was read from. `row` is the note's index in X."""
        texts = _texts(X)
        rows = range(len(texts)) if (index := index_of(X)) is None else index
        answers = [
            (
                row,
                field,
                each.value,
                text[each.start : each.end],
                each.start,
                each.end,
                each.derived,
                each.conflicts,
            )
            for row, text, found in zip(rows, texts, self._tag(texts), strict=True)
            for field, each in found.items()
        ]
        return pd.DataFrame(
            answers, columns=["row", "field", "value", "text", "start", "end", "derived", "conflicts"]
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(FIELDS, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    def _tag(self, texts: list[str]) -> list[Phenotypes]:
        return (load_combined(self.checkpoint) if self.checkpoint else RulesTagger()).tag(texts)


def _texts(X: Any) -> list[str]:
    notes = np.asarray(X, dtype=object)
    if notes.ndim == 0 or notes.shape[1:] not in ((), (1,)):
        raise ValueError("X must be one column of text, such as a list or a Series of notes.")
    texts = np.where(pd.isna(notes), "", notes).ravel().tolist()
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"The note at position {position} is {type(text).__name__}, not text.")
    return texts
