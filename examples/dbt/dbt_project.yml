name: segments
profile: segments
flags:
  send_anonymous_usage_stats: false
models:
  segments:
    # A view would cluster again on every read, and only where dbcluster is registered.
    +materialized: table
