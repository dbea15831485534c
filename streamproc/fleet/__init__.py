"""The fleet runtime: Faust workers on Kafka, with one transaction for each batch."""
