-- Made-up customers of three kinds. In a real project this selects from a source.
SELECT
    i AS customer_id,
    ['north', 'south'][i % 2 + 1] AS region,
    ['student', 'family', 'retired'][i % 3 + 1] AS kind,
    [22, 42, 70][i % 3 + 1] + (hash(i, 1) % 500 + hash(i, 2) % 500) / 100 - 5 AS age,
    [900, 5200, 2100][i % 3 + 1] + (hash(i, 3) % 500 + hash(i, 4) % 500) - 500 AS spend
FROM range(30000) AS numbers(i)
