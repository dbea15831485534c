# For openlineage-python[kafka]. Name this file in the variable OPENLINEAGE_CONFIG.
transport:
  type: kafka
  topic: lineage
  config:
    bootstrap.servers: KAFKA_BROKERS
