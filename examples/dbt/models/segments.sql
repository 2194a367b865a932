FROM birch_cluster('{{ ref("customers") }}', n_clusters := 3)
