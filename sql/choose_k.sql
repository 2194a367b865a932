-- Choose the number of clusters: fit once, and compare several cuts of the same summaries.

-- Sample data. Use your own table in its place.
SELECT setseed(0.5);
CREATE OR REPLACE TEMP TABLE sites AS
SELECT 10 * (i % 2) + 3 * (random() - random()) AS x, 10 * (i // 2 % 2) + 3 * (random() - random()) AS y
FROM range(2000) AS ids(i);

CREATE OR REPLACE TEMP TABLE site_model AS FROM birch_fit('sites', method := 'ward');

-- The silhouette of the rows when the model is cut into k clusters.
CREATE OR REPLACE TEMP MACRO silhouette_at(k) AS TABLE
WITH
    recut AS (FROM birch_recluster('site_model', n_clusters := k)),
    labelled AS (FROM birch_predict('sites', 'recut'))
SELECT k AS n_clusters, value AS silhouette FROM cluster_validity('labelled') WHERE metric = 'silhouette';

-- Look for the elbow in the SSE and the peak of the silhouette. For clusters that are not round, use 'dbcv'.
SELECT n_clusters, round(sse) AS sse, round(silhouette, 3) AS silhouette
FROM birch_sse_curve('site_model')
JOIN (
    FROM silhouette_at(2) UNION ALL FROM silhouette_at(3) UNION ALL FROM silhouette_at(4)
    UNION ALL FROM silhouette_at(5) UNION ALL FROM silhouette_at(6)
) USING (n_clusters)
ORDER BY n_clusters;
