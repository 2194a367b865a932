FROM cluster_profile('{{ ref("segments") }}', truth := 'kind')
