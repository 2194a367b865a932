-- Segment customers by recency, frequency and spend, and say what sets each segment apart.

-- Sample data: most customers order once or twice, and a few very often. Use your own log in its place.
SELECT setseed(0.5);
CREATE OR REPLACE TEMP TABLE orders AS
SELECT
    customer_id,
    DATE '2025-12-31' - (540 * random())::INTEGER AS ordered_on,
    round(basket * (0.5 + random()), 2) AS amount
FROM (
    SELECT customer_id, 8 * 10 ** random() AS basket, unnest(range(floor((random() + 0.002) ** -0.8)::INTEGER))
    FROM range(6000) AS ids(customer_id)
);

CREATE OR REPLACE TEMP TABLE customers AS
SELECT customer_id, DATE '2026-01-01' - max(ordered_on) AS recency, count(*) AS frequency, sum(amount) AS spend
FROM orders GROUP BY customer_id;

-- The key is left out. Frequency and spend span orders of magnitude, so they are compared by ratio.
CREATE OR REPLACE TEMP TABLE segments AS FROM birch_cluster('customers', n_clusters := 5);

SELECT
    cluster_id AS segment,
    name,
    profile.size::BIGINT AS customers,
    round(share, 2) AS share,
    round(centroid[1]) AS recency,
    round(centroid[2], 1) AS frequency,
    round(centroid[3]) AS spend
FROM cluster_profile('segments') AS profile JOIN cluster_explain('segments') USING (cluster_id)
ORDER BY spend DESC;
