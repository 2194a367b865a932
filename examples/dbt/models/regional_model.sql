FROM birch_fit('{{ ref("customers") }}', n_clusters := 3, group_by := 'region')
