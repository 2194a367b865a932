-- Learn what is normal from history, and list the new rows that fit it least.

-- Sample data: a machine that idles steadily or works noisily. Use your own tables in their place.
SELECT setseed(0.5);
CREATE OR REPLACE TEMP VIEW readings AS
SELECT
    reading_id,
    if(reading_id % 2 = 0, 30 + random() - random(), 80 + 12 * (random() - random())) AS celsius,
    if(reading_id % 2 = 0, 600 + 20 * (random() - random()), 3000 + 500 * (random() - random())) AS rpm
FROM range(5500) AS ids(reading_id);
CREATE OR REPLACE TEMP TABLE history AS FROM readings WHERE reading_id < 5000;
CREATE OR REPLACE TEMP TABLE today AS FROM readings WHERE reading_id >= 5000;
INSERT INTO today VALUES (9001, 36, 600), (9002, 140, 3000);

CREATE OR REPLACE TEMP TABLE normal AS FROM birch_fit('history');

-- A score of 1 is typical of its cluster. Six degrees off is far for the steady cluster, so 9001 is listed too.
SELECT reading_id, celsius, rpm, cluster_id, round(outlier_score, 1) AS outlier_score
FROM birch_predict('today', 'normal')
ORDER BY outlier_score DESC
LIMIT 5;
