"""Talking to Kafka, through aiokafka. Nothing here knows Faust."""
