segments:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: segments.duckdb
      threads: 4
      plugins: [{module: dbcluster.dbt}]
