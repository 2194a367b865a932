"""The scikit-learn estimator: the same pipeline as in SQL, on arrays and data frames, without DuckDB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.errors import ClusterError
from dbcluster.features.rows import LARGEST, WIDE, Rows, batch_size
from dbcluster.features.space import Category, Feature
from dbcluster.labelling.labeller import UNLABELLED, Labeller
from dbcluster.model import Model
from dbcluster.options import Options, Roles
from dbcluster.parallel import in_parallel, slices
from dbcluster.pipeline import Fit
from dbcluster.revise import with_ids_of
from dbcluster.tables.frames import Frame, is_frame
from dbcluster.tables.model_rows import from_rows, to_rows
from dbcluster.tables.models import StoredModel, select_for, shared_features
from dbcluster.tables.probe import MOST_ROWS
from dbcluster.tables.reader import RowReader, describe

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_array, check_is_fitted
except ImportError as error:
    raise ImportError(
        'BirchChameleon needs scikit-learn. In the folder of dbcluster, run: pip install ".[sklearn]"'
    ) from error

_SHAPE_THE_SUMMARIES = "threshold", "max_summaries", "standardize", "metric"


@dataclass(frozen=True)
class _Source:
    """An array or a frame, read a slice at a time so that no whole copy is made."""

    length: int
    features: Sequence[Feature]
    read: Callable[[slice], Rows]
    reader: RowReader | None = None  # of a frame

    @property
    def categories(self) -> Sequence[Category]:
        return self.reader.vocabulary.values if self.reader else ()

    @property
    def parts(self) -> list[slice]:
        return slices(self.length, batch_size(sum(feature.width or WIDE for feature in self.features)))


class BirchChameleon(ClusterMixin, BaseEstimator):
    """Clusters of any shape: BIRCH summarises the rows in bounded memory, and Chameleon joins summaries.

    The parameters are the options of `birch_cluster`, and None leaves a choice to the data. Besides:

    features: of a data frame, the columns to use; by default those that SQL would use. All columns of an
        array are used, and `features` only names them for SQL: one name each, or one for all as a vector.
    compute_labels: whether fitting also sets `labels_`, which takes a second pass over the rows.

    Labels count from 0, largest cluster first. Noise is -1. A row with a missing or infinite feature is left
    out of the fit and gets -2.
    """

    def __init__(
        self,
        threshold: float | None = Options.threshold,
        *,
        n_clusters: int | None = Options.n_clusters,
        features: Sequence[str] | None = Roles.features,
        method: str = Options.method,
        max_summaries: int | None = Options.max_summaries,
        standardize: bool | None = Options.standardize,
        metric: str = Options.metric,
        n_neighbors: int | None = Options.n_neighbors,
        noise: bool = Options.noise,
        compute_labels: bool = True,
    ) -> None:
        self.threshold = threshold
        self.n_clusters = n_clusters
        self.features = features
        self.method = method
        self.max_summaries = max_summaries
        self.standardize = standardize
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.noise = noise
        self.compute_labels = compute_labels

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows. A weight is a count of rows."""
        options, roles = self._options(), Roles(self.features)  # type: ignore[arg-type]
        X = Frame(X) if is_frame(X) else _checked(X)  # converted once for both passes
        source = _first_frame(X, roles) if isinstance(X, Frame) else _first_array(X, roles)
        model = _fitted(source, sample_weight, options, None)
        self._adopt(model, named=bool(source.reader or roles.features))
        return self._label(X)

    def partial_fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, as `birch_update` does. Without any, cluster the summaries anew, as `birch_recluster`."""
        if X is not None and not hasattr(self, "model_"):
            return self.fit(X, sample_weight=sample_weight)
        check_is_fitted(self)
        old, options = self.model_, self._options()
        for name in _SHAPE_THE_SUMMARIES:
            if getattr(options, name) != getattr(old.options, name):
                raise ClusterError(
                    f"{name} has changed since the summaries were made. Call fit to start anew."
                )
        if X is None:
            model = Model.of(old.digest, options)
        else:
            model = with_ids_of(old, _fitted(self._source(X, frozen=False), sample_weight, options, old))
        self._adopt(model, named=hasattr(self, "feature_names_in_"))
        return self if X is None else self._label(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def predict(self, X: Any) -> Ints:
        """The cluster of each row's nearest summary."""
        return self._for_each_row(X, Labeller.labels, np.int32, scores=False)

    def outlier_scores(self, X: Any) -> Floats:
        """The `outlier_score` of `birch_predict`: higher is stranger. NaN for a row without a label."""
        return self._for_each_row(X, _scores, np.float64, scores=True)

    def to_arrow(self) -> pa.Table:
        """The model as the row that `birch_fit` gives, for use in SQL."""
        check_is_fitted(self)
        return to_rows([StoredModel(self.model_)]).table()

    @classmethod
    def from_arrow(cls, model: Any) -> Self:
        """A fitted estimator from one row of `birch_fit`, as an Arrow table or a DuckDB relation."""
        table = pa.table(model)
        if len(table) != 1:
            raise ClusterError(
                f"An estimator holds one model, and the table has {len(table):,} rows. Choose one."
            )
        loaded = from_rows(table)[0].model
        names = [feature.name for feature in loaded.digest.space.features]
        estimator = cls(features=names, **vars(loaded.options))
        estimator._adopt(loaded, named=True)
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _options(self) -> Options:
        return Options.given(**{field.name: getattr(self, field.name) for field in fields(Options)})

    def _adopt(self, model: Model, named: bool) -> None:
        for stale in "labels_", "feature_names_in_":
            self.__dict__.pop(stale, None)
        digest, features = model.digest, model.digest.space.features
        self.model_: Model = model
        self.n_clusters_, self.threshold_ = model.n_clusters, digest.threshold
        self.subcluster_centers_, self.subcluster_labels_ = digest.summaries.mean, model.clustering.labels
        self.n_features_in_ = len(features)
        if named:
            self.feature_names_in_ = np.array([feature.name for feature in features], object)

    def _label(self, X: Any) -> Self:
        if self.compute_labels:
            self.labels_ = self.predict(X)
        return self

    def _source(self, X: Any, frozen: bool) -> _Source:
        """X as the fitted features: by name if both have names, else by position."""
        check_is_fitted(self)
        if isinstance(X, Frame) or (is_frame(X) and hasattr(self, "feature_names_in_")):
            frame, stored = X if isinstance(X, Frame) else Frame(X), [StoredModel(self.model_)]
            selection = select_for(stored, frame.columns)
            return _of_frame(frame, RowReader(selection, *shared_features(stored), frozen, from_model=True))
        array, space = _checked(X), self.model_.digest.space
        if space.categories:
            raise ClusterError("The model has categories among its features. Pass a data frame.")
        if array.shape[1] != space.numbers:
            raise ClusterError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is expecting {space.numbers} "
                "features as input."
            )
        return _of_array(array, space.features)

    def _for_each_row(
        self, X: Any, measure: Callable[[Labeller, Rows], np.ndarray], dtype: type, scores: bool
    ) -> np.ndarray:
        source = self._source(X, frozen=True)
        labeller = Labeller([self.model_], source.categories, scores, expected_rows=source.length)
        values: np.ndarray = np.empty(source.length, dtype)

        def fill(part: slice) -> None:
            values[part] = measure(labeller, source.read(part))

        in_parallel(fill, source.parts)
        return values


def _fitted(source: _Source, sample_weight: Any, options: Options, old: Model | None) -> Model:
    weights = None if sample_weight is None else _weights(sample_weight, source.length)
    fit = Fit(source.features, options, source.categories, old.digest if old else None)
    for part in source.parts:
        fit.add(replace(source.read(part), weights=None if weights is None else weights[part]))
    digest = fit.digest()
    if not digest.n_rows:
        raise ClusterError("X has no row to cluster: each has a missing value, or a weight of zero.")
    if source.reader:
        source.reader.check()
        digest = replace(digest, space=replace(digest.space, features=source.reader.features))
    return Model.of(digest, options)


def _scores(labeller: Labeller, rows: Rows) -> Floats:
    labels, scores = labeller.labels_and_scores(rows)
    return np.where(labels == UNLABELLED, np.nan, scores)


def _weights(sample_weight: Any, length: int) -> Floats:
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (length,):
        raise ClusterError(
            f"sample_weight must have the shape ({length},), one for each row, not {weights.shape}."
        )
    if not np.all((weights >= 0) & (weights <= LARGEST**0.5)):
        raise ClusterError("sample_weight must be finite and 0 or more, since a weight is a count of rows.")
    return np.ascontiguousarray(weights)


def _checked(X: Any) -> np.ndarray:
    return check_array(X, ensure_all_finite=False, estimator=BirchChameleon.__name__, input_name="X")


def _first_array(array: np.ndarray, roles: Roles) -> _Source:
    width = array.shape[1]
    names = roles.features or [f"x{column}" for column in range(width)]
    if len(names) == width:
        return _of_array(array, [Feature(name) for name in names])
    if len(names) == 1:
        return _of_array(array, [Feature(names[0], "vector", width)])
    raise ClusterError(
        f"features has {len(names)} names for an array of {width} columns. Name each column, or give "
        "one name to all of them as a vector."
    )


def _first_frame(frame: Frame, roles: Roles) -> _Source:
    selection = frame.select(roles)
    features = describe(selection, frame.arrays(selection, slice(MOST_ROWS)), final=True)
    return _of_frame(frame, RowReader(selection, features or ()))


def _of_array(array: np.ndarray, features: Sequence[Feature]) -> _Source:
    precision = np.float32 if array.dtype == np.float32 else np.float64
    return _Source(len(array), features, lambda part: Rows(np.ascontiguousarray(array[part], precision)))


def _of_frame(frame: Frame, reader: RowReader) -> _Source:
    return _Source(
        len(frame), reader.declared, lambda part: reader.read(frame.arrays(reader.selection, part)), reader
    )
