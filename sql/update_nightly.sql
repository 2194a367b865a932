-- Keep a model current without reading old rows again. Clusters that persist keep their ids.

-- Sample data: a third district opens on day 2. Use your own table in its place.
SELECT setseed(0.5);
CREATE OR REPLACE TEMP TABLE trips AS
SELECT
    DATE '2024-03-01' + (i // 3000)::INTEGER AS day,
    10 * (i % (2 + i // 3000)) + 2 * (random() - random()) AS x,
    2 * (random() - random()) AS y
FROM range(6000) AS ids(i);

-- Once. The model's own column, `through`, records the last day that it has seen.
CREATE OR REPLACE TEMP TABLE trip_model AS
WITH first_day AS (FROM trips WHERE day = DATE '2024-03-01')
SELECT DATE '2024-03-01' AS through, * FROM birch_fit('first_day');

-- Each night. One statement replaces the model and its date together, so a second run adds no row twice.
-- With a decay of 0.99, a day's trips count half after ten weeks. Leave it out to keep all days alike.
CREATE OR REPLACE TEMP TABLE trip_model AS
WITH unseen AS (FROM trips WHERE day > (SELECT through FROM trip_model))
SELECT * REPLACE (greatest(through, (SELECT max(day) FROM unseen)) AS through)
FROM birch_update('trip_model', 'unseen', decay := 0.99);

SELECT day, cluster_id, count(*) AS trips, round(avg(x)) + 0 AS x
FROM birch_predict('trips', 'trip_model')
GROUP BY ALL
ORDER BY ALL;
