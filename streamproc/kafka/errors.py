"""What goes wrong with Kafka, by whether another try can help."""


class KafkaFailure(Exception):
    """Kafka refused a request or did not answer. A write may or may not have happened."""


class KafkaTimeout(KafkaFailure):
    """A call to Kafka did not end in time."""


class LoginFailure(KafkaFailure):
    """A credential or a certificate is wrong. Only a change to one of them can help."""


class TopicError(Exception):
    """Kafka is not set up as we need it, and trying again will not help. The message says why."""
