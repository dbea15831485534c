"""Kafka clients and topics, on aiokafka. Nothing here imports Faust.

Start at `reader`, `writer` and `admin`. They get their clients from `clients`, which log in through
`connection` and `credentials`. `topic_specs` lists the topics and ACLs that a configuration needs,
and `inspection` compares them with a cluster. The `aiokafka_*` modules patch and extend aiokafka.
"""
