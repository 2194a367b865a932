"""The scikit-learn estimator: the same pipeline as in SQL, on arrays and data frames, without DuckDB."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dbcluster.arrays import UNLABELLED, Floats, Ints
from dbcluster.errors import ClusterError, Option
from dbcluster.features.rows import LARGEST, WIDE, Rows, batch_size
from dbcluster.features.space import Feature
from dbcluster.features.sphere import pairs
from dbcluster.ingest.dataframe import DataFrame, is_frame
from dbcluster.ingest.description import with_degrees
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection, select_for
from dbcluster.ingest.text import TextProbe
from dbcluster.model import Model
from dbcluster.model.serialise import from_rows, to_rows
from dbcluster.model.stored import StoredModel
from dbcluster.options import Options, Roles, checked_decay
from dbcluster.parallel import in_parallel, slices
from dbcluster.pipeline.continuity import continued
from dbcluster.pipeline.fit import Fit
from dbcluster.pipeline.global_step import cluster_digest
from dbcluster.pipeline.label import TableLabeller
from dbcluster.pipeline.summarise import faded

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_array, check_is_fitted
except ImportError as error:
    raise ImportError(
        'BirchChameleon needs scikit-learn. In the folder of dbcluster, run: pip install ".[sklearn]"'
    ) from error

_WEIGHT = Column.of_arrow("\0weight", pa.float64())  # holds sample_weight beside the columns of a frame


class BirchChameleon(ClusterMixin, BaseEstimator):
    """Clusters of any shape: BIRCH summarises the rows in bounded memory, and Chameleon joins summaries.

    The parameters are the options of `birch_cluster`, and None leaves a choice to the data. Besides:

    features: of a data frame, the columns to use; by default those that SQL would use. All columns of an
        array are used, and `features` only names them for SQL: one name each, or one for all as a vector.
    compute_labels: whether fitting also sets `labels_`, which takes a second pass over the rows.

    Labels count from 0, largest cluster first. Noise is -1. A row with a missing or infinite feature is left
    out of the fit and gets -2, unless `missing` is "use".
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
        metric: str | None = Options.metric,
        n_neighbors: int | None = Options.n_neighbors,
        noise: bool = Options.noise,
        max_distance: float | None = Options.max_distance,
        min_cluster_size: float | None = Options.min_cluster_size,
        log_scale: Sequence[str] | None = Options.log_scale,
        missing: str = Options.missing,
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
        self.max_distance = max_distance
        self.min_cluster_size = min_cluster_size
        self.log_scale = log_scale
        self.missing = missing
        self.compute_labels = compute_labels

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows. A weight is a count of rows."""
        options, roles = self._options(), Roles(self.features)  # type: ignore[arg-type]
        X = DataFrame(X) if is_frame(X) else _checked(X)  # converted once for both passes
        if isinstance(X, DataFrame):
            model = _fitted(X, sample_weight, _select(X, roles), options)
        else:
            features = _array_features(X, roles)
            model = _fitted(X, sample_weight, Selection(_columns(features)), options, features=features)
        self._adopt(model, named=isinstance(X, DataFrame) or bool(roles.features))
        return self._label(X)

    def partial_fit(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, decay: float = 1.0
    ) -> Self:
        """Add rows, as `birch_update` does. Without any, cluster the summaries anew, as `birch_recluster`."""
        decay = checked_decay(decay)
        if X is not None and not hasattr(self, "model_"):
            return self.fit(X, sample_weight=sample_weight)
        check_is_fitted(self)
        old, options = self.model_, self._options()
        options = replace(options, metric=options.metric or old.options.metric)
        for name in Options.names("space", "summaries"):
            if getattr(options, name) != getattr(old.options, name):
                raise ClusterError(
                    Option(name), " has changed since the summaries were made. Call fit to start anew."
                )
        if X is None:
            model = cluster_digest(faded(old.digest, decay), options)
        else:
            X, selection = self._matched(X)
            if options != old.options:  # the old clusters answered another question
                old = continued(old, cluster_digest(old.digest, options), steady=False)
            model = _fitted(X, sample_weight, selection, options, [StoredModel(old)], decay=decay)
        self._adopt(model, named=hasattr(self, "feature_names_in_"))
        return self if X is None else self._label(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def predict(self, X: Any) -> Ints:
        """The cluster of each row's nearest prototype."""
        return self._assigned(X, scores=False)

    def outlier_scores(self, X: Any) -> Floats:
        """The `outlier_score` of `birch_predict`: higher is stranger. NaN for a row without a label."""
        return self._assigned(X, scores=True)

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
        if loaded.options.metric == "euclidean" and not pairs(loaded.digest.space.features):
            estimator.metric = None  # the default gives the same
        estimator._adopt(loaded, named=True)
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _options(self) -> Options:
        return Options.given(**{name: getattr(self, name) for name in Options.names()})

    def _adopt(self, model: Model, named: bool) -> None:
        for stale in "labels_", "feature_names_in_":
            self.__dict__.pop(stale, None)
        digest, features = model.digest, model.digest.space.features
        self.model_: Model = model
        self.n_clusters_, self.threshold_ = model.n_clusters, digest.threshold
        self.subcluster_centers_, self.subcluster_labels_ = (
            digest.space.original(digest.summaries.mean),
            model.clustering.labels,
        )
        self.notes_ = list(model.notes)
        self.n_features_in_ = len(features)
        if named:
            self.feature_names_in_ = np.array([feature.name for feature in features], object)

    def _label(self, X: Any) -> Self:
        if self.compute_labels:
            self.labels_ = self.predict(X)
        return self

    def _matched(self, X: Any) -> tuple[DataFrame | np.ndarray, Selection]:
        """X and its columns for the fitted features: by name if both have names, else by position."""
        check_is_fitted(self)
        if isinstance(X, DataFrame) or (is_frame(X) and hasattr(self, "feature_names_in_")):
            frame = X if isinstance(X, DataFrame) else DataFrame(X)
            return frame, select_for([StoredModel(self.model_)], frame.columns)
        array, space = _checked(X), self.model_.digest.space
        if space.categories:
            raise ClusterError("The model has categories among its features. Pass a data frame.")
        if array.shape[1] != (width := sum(feature.width for feature in space.features)):
            raise ClusterError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is expecting {width} "
                "features as input."
            )
        return array, Selection(_columns(space.features))

    def _assigned(self, X: Any, scores: bool) -> np.ndarray:
        X, selection = self._matched(X)
        labeller = TableLabeller([StoredModel(self.model_)], selection.columns, scores, expected_rows=len(X))
        values: np.ndarray = np.empty(len(X), np.float64 if scores else np.int32)

        def fill(part: slice) -> None:
            labels, found = labeller.assign(_slice(X, selection.columns, part))
            values[part] = labels if found is None else np.where(labels == UNLABELLED, np.nan, found)

        in_parallel(fill, _parts(X, selection.columns))
        return values


def _fitted(
    X: DataFrame | np.ndarray,
    sample_weight: Any,
    selection: Selection,
    options: Options,
    earlier: Sequence[StoredModel] = (),
    features: Sequence[Feature] = (),
    decay: float = 1.0,
) -> Model:
    weights = None if sample_weight is None else _weights(sample_weight, len(X))
    if isinstance(X, DataFrame) and weights is not None:
        X.table, selection = (
            X.table.append_column(_WEIGHT.name, pa.array(weights)),
            replace(selection, weight=_WEIGHT),
        )
    fit = Fit(selection, options, earlier, features=features, decay=decay)
    for part in _parts(X, selection.features):
        if isinstance(rows := _slice(X, selection.columns, part), Rows):
            fit.add_rows(replace(rows, weights=None if weights is None else weights[part]))
        else:
            fit.add(rows)
    model = fit.finish()[0].model
    if not model.digest.n_rows:
        raise ClusterError("X has no row to cluster: each has a missing value, or a weight of zero.")
    return model


def _select(frame: DataFrame, roles: Roles) -> Selection:
    probe = TextProbe(frame.columns, roles)
    for part in _parts(frame, probe.text) if probe.text else ():
        if probe.add(frame.chunk(probe.text, part)):
            break
    return probe.selection()


def _parts(X: DataFrame | np.ndarray, columns: Sequence[Column]) -> list[slice]:
    """X is read a slice at a time, so that no whole copy is made."""
    return slices(len(X), batch_size(sum(each.length or (WIDE if each.is_vector else 1) for each in columns)))


def _slice(X: DataFrame | np.ndarray, columns: Sequence[Column], part: slice) -> pa.StructArray | Rows:
    if isinstance(X, DataFrame):
        return X.chunk(columns, part)
    return Rows(np.ascontiguousarray(X[part], np.float32 if X.dtype == np.float32 else np.float64))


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


def _array_features(array: np.ndarray, roles: Roles) -> list[Feature]:
    width = array.shape[1]
    names = roles.features or [f"x{column}" for column in range(width)]
    if len(names) == width:
        return with_degrees([Feature(name) for name in names], lambda place: array[:, place])
    if len(names) == 1:
        return [Feature(names[0], "vector", width)]
    raise ClusterError(
        Option("features"),
        f" has {len(names)} names for an array of {width} columns. Name each column, or give "
        "one name to all of them as a vector.",
    )


def _columns(features: Sequence[Feature]) -> tuple[Column, ...]:
    """The columns that an array of these features stands for."""
    number = pa.float64()
    return tuple(
        Column(each.name, "GEOMETRY", pa.binary())
        if each.kind == "point"
        else Column.of_arrow(each.name, pa.list_(number, each.width) if each.kind == "vector" else number)
        for each in features
    )
