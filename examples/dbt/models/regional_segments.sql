FROM birch_predict('{{ ref("customers") }}', '{{ ref("regional_model") }}')
