-- A dbt test fails if it returns a row.
FROM cluster_validity('{{ ref("segments") }}', truth := 'kind')
WHERE metric = 'ari' AND coalesce(value, 0) < 0.95
