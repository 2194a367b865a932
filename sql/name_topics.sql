-- Cluster texts by their embeddings, and name each topic by its telling words.

-- Sample data. Use your own table of texts and vectors in its place.
SELECT setseed(0.5);
CREATE OR REPLACE TEMP TABLE tickets AS
SELECT
    ticket_id,
    ['Hello,', 'Help!', 'Again:', 'Sorry,'][ticket_id % 4 + 1] || [
        ' my parcel is late', ' my password is locked', ' my invoice was charged twice',
        ' the courier lost my parcel', ' the login wants a new password', ' a refund of my invoice is due',
        ' the courier was late', ' my login was locked twice', ' I was charged, and want a refund'
    ][ticket_id % 9 + 1] AS text,
    [(k = ticket_id % 3)::INTEGER + 0.3 * (random() - random()) FOR k IN range(8)] AS embedding
FROM range(900) AS ids(ticket_id);

-- The source has `text` and `cluster_id`. A word tells where many of a topic's texts have it and few others do.
CREATE OR REPLACE TEMP MACRO topic_names(source, n_words := 3) AS TABLE
WITH
    texts AS (SELECT cluster_id, text FROM query_table(source) WHERE cluster_id >= 0),
    sizes AS (SELECT cluster_id, count(*) AS size, sum(size) OVER () AS total FROM texts GROUP BY cluster_id),
    words AS (
        SELECT cluster_id, unnest(list_distinct(regexp_extract_all(lower(text), '\pL{3,}'))) AS word FROM texts
    ),
    counts AS (
        SELECT cluster_id, word, count(*) AS here, sum(here) OVER (PARTITION BY word) AS anywhere
        FROM words GROUP BY cluster_id, word
    ),
    scores AS (
        SELECT *, here / size * ln((here / size) / ((anywhere - here + 1) / (total - size + 1))) AS score
        FROM counts JOIN sizes USING (cluster_id)
    )
SELECT cluster_id, size, array_to_string(list(word ORDER BY score DESC, word)[:n_words], ', ') AS topic
FROM scores GROUP BY cluster_id, size;

CREATE OR REPLACE TEMP TABLE topics AS FROM birch_cluster('tickets', metric := 'cosine');

SELECT cluster_id, size, topic, text AS typical
FROM topic_names('topics') JOIN cluster_examples('topics', n := 1, metric := 'cosine') USING (cluster_id)
ORDER BY cluster_id;
