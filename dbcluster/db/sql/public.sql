-- The public table functions. NULL stands for an option's default, which options.py sets.

CREATE OR REPLACE TEMP MACRO birch_cluster(
    source, threshold := NULL, n_clusters := NULL, features := NULL, method := NULL, max_summaries := NULL,
    standardize := NULL, metric := NULL, n_neighbors := NULL, noise := NULL, weight := NULL, group_by := NULL
) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_source('birch_cluster', source, __dbcluster_parts(features, weight, group_by), {
        'threshold': threshold, 'n_clusters': n_clusters, 'method': method, 'max_summaries': max_summaries,
        'standardize': standardize, 'metric': metric, 'n_neighbors': n_neighbors, 'noise': noise
    })
)
-- A cluster_id of the source is left out, so that reading the name always meets the error about it.
SELECT
    COLUMNS(lambda __dbcluster_name: lower(__dbcluster_name) NOT IN ('__dbcluster', 'cluster_id')),
    __dbcluster_py_label(__dbcluster) AS cluster_id
FROM __dbcluster_packed(
    (SELECT run FROM __dbcluster_done), source, 'features', __dbcluster_parts(features, weight, group_by)
);
COMMENT ON MACRO TABLE temp.birch_cluster IS 'Every row of the source, with its cluster_id.';

CREATE OR REPLACE TEMP MACRO birch_fit(
    source, threshold := NULL, n_clusters := NULL, features := NULL, method := NULL, max_summaries := NULL,
    standardize := NULL, metric := NULL, n_neighbors := NULL, noise := NULL, weight := NULL, group_by := NULL
) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_source('birch_fit', source, __dbcluster_parts(features, weight, group_by), {
        'threshold': threshold, 'n_clusters': n_clusters, 'method': method, 'max_summaries': max_summaries,
        'standardize': standardize, 'metric': metric, 'n_neighbors': n_neighbors, 'noise': noise
    })
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_models(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'groups',
    __dbcluster_parts(NULL, NULL, group_by)
);
COMMENT ON MACRO TABLE temp.birch_fit IS 'A model of the source: one row, or one for each group.';

CREATE OR REPLACE TEMP MACRO birch_predict(source, model, features := NULL) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_models('birch_predict', model, source, __dbcluster_parts(features), NULL)
)
SELECT
    COLUMNS(lambda __dbcluster_name: lower(__dbcluster_name) NOT IN ('__dbcluster', 'cluster_id', 'outlier_score')),
    __dbcluster.cluster_id,
    __dbcluster.outlier_score
FROM (
    SELECT * REPLACE (__dbcluster_py_score(__dbcluster) AS __dbcluster)
    FROM __dbcluster_packed((SELECT run FROM __dbcluster_done), source, 'any', __dbcluster_parts(features))
);
COMMENT ON MACRO TABLE temp.birch_predict IS 'Every row of the source, with its cluster_id and outlier_score under a model.';

CREATE OR REPLACE TEMP MACRO birch_update(model, source, features := NULL, weight := NULL) AS TABLE
WITH
    __dbcluster_done AS MATERIALIZED (
        FROM __dbcluster_read_models('birch_update', model, source, __dbcluster_parts(features, weight), NULL)
    ),
    __dbcluster_updated AS MATERIALIZED (
        FROM __dbcluster_scan((SELECT run FROM __dbcluster_done), source, 'any', __dbcluster_parts(features, weight))
    )
FROM __dbcluster_table(
    (SELECT __dbcluster_py_models(run) FROM __dbcluster_updated), (SELECT shape FROM __dbcluster_done), 'models', '{}'
);
COMMENT ON MACRO TABLE temp.birch_update IS 'The model with the rows of the source added. Clusters that persist keep their ids.';

CREATE OR REPLACE TEMP MACRO birch_merge(models) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_models('birch_merge', models, models, '{}', NULL)
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_models(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'models', '{}'
);
COMMENT ON MACRO TABLE temp.birch_merge IS 'One model from a table of several, or one for each group.';

CREATE OR REPLACE TEMP MACRO birch_recluster(
    model, n_clusters := 'same', method := 'same', n_neighbors := 'same', noise := 'same'
) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_models('birch_recluster', model, model, '{}', {
        'n_clusters': n_clusters, 'method': method, 'n_neighbors': n_neighbors, 'noise': noise
    })
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_models(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'models', '{}'
);
COMMENT ON MACRO TABLE temp.birch_recluster IS 'The model with its summaries clustered anew. It reads no source rows.';

CREATE OR REPLACE TEMP MACRO birch_summaries(model) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_models('birch_summaries', model, model, '{}', NULL)
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_summaries(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'models', '{}'
);
COMMENT ON MACRO TABLE temp.birch_summaries IS 'A row for each summary of a model.';

CREATE OR REPLACE TEMP MACRO birch_dendrogram(model) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_models('birch_dendrogram', model, model, '{}', NULL)
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_merges(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'models', '{}'
);
COMMENT ON MACRO TABLE temp.birch_dendrogram IS 'A row for each merge in the hierarchy of a model.';

CREATE OR REPLACE TEMP MACRO birch_sse_curve(model) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_models('birch_sse_curve', model, model, '{}', NULL)
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_sse(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'models', '{}'
);
COMMENT ON MACRO TABLE temp.birch_sse_curve IS 'The sum of squared errors of a model at each number of clusters.';

CREATE OR REPLACE TEMP MACRO cluster_validity(
    source, label := NULL, truth := NULL, features := NULL, standardize := NULL, metric := NULL, weight := NULL,
    group_by := NULL
) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_twice(
        'cluster_validity', source, __dbcluster_parts(features, weight, group_by, coalesce(label, 'cluster_id'), truth),
        {'standardize': standardize, 'metric': metric}
    )
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_metrics(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'groups',
    __dbcluster_parts(NULL, NULL, group_by, NULL)
);
COMMENT ON MACRO TABLE temp.cluster_validity IS 'A row for each validity metric of a labelled table.';

CREATE OR REPLACE TEMP MACRO cluster_profile(
    source, label := NULL, truth := NULL, features := NULL, standardize := NULL, metric := NULL, weight := NULL,
    group_by := NULL
) AS TABLE
WITH __dbcluster_done AS MATERIALIZED (
    FROM __dbcluster_read_twice(
        'cluster_profile', source, __dbcluster_parts(features, weight, group_by, coalesce(label, 'cluster_id'), truth),
        {'standardize': standardize, 'metric': metric}
    )
)
FROM __dbcluster_table(
    (SELECT __dbcluster_py_profiles(run) FROM __dbcluster_done), (SELECT shape FROM __dbcluster_done), 'clusters',
    __dbcluster_parts(NULL, NULL, group_by, coalesce(label, 'cluster_id'))
);
COMMENT ON MACRO TABLE temp.cluster_profile IS 'A row for each cluster of a labelled table.';
