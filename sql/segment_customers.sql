-- Segment customers, and say what sets each segment apart.

-- Sample data. Use your own table in its place.
SELECT setseed(0.5);
CREATE OR REPLACE TEMP TABLE customers AS
SELECT
    customer_id,
    round([28, 62, 45][customer_id % 3 + 1] + 8 * (random() - random())) AS age,
    round([40000, 45000, 110000][customer_id % 3 + 1] + 15000 * (random() - random())) AS income,
    (random() < 0.4)::INTEGER AS newsletter
FROM range(6000) AS ids(customer_id);

-- By default the key is left out, age and income are standardized, and the unrelated flag is muted.
CREATE OR REPLACE TEMP TABLE segments AS FROM birch_cluster('customers');

SELECT
    cluster_id AS segment,
    size::BIGINT AS customers,
    round(centroid[list_position(features, 'age')]) AS age,
    round(centroid[list_position(features, 'income')], -3) AS income,
    [if(d.contrast > 0, 'high ', 'low ') || d.feature FOR d IN distinguishing] AS stands_out_by
FROM cluster_profile('segments')
ORDER BY segment;
