"""Kafka's errors, as what the operator can do about them."""

from aiokafka import errors

from streams.errors import UserError

_GRANTS = {
    errors.TopicAuthorizationFailedError: "Read, Write and Describe on the topics",
    errors.GroupAuthorizationFailedError: "Read and Describe on the groups that start with the topic prefix",
    errors.TransactionalIdAuthorizationFailed: "Write and Describe on the transactional IDs",
    errors.ClusterAuthorizationFailedError: "Write on the topics, and IdempotentWrite on the cluster",
}


def is_denial(error: BaseException) -> bool:
    """Unlike an outage, this does not pass by itself."""
    return type(cause_of(error)) in (*_GRANTS, errors.UnsupportedForMessageFormatError)


def cause_of(error: BaseException) -> BaseException:
    """A producer wraps what went wrong in a plain `KafkaError`."""
    return error.__cause__ if type(error) is errors.KafkaError and error.__cause__ else error


def named(error: BaseException) -> str:
    cause = cause_of(error)
    too_large = isinstance(cause, errors.MessageSizeTooLargeError)
    return "one is over a topic's max.message.bytes" if too_large else type(cause).__name__


def explained(error: BaseException) -> UserError:
    cause = cause_of(error)
    if isinstance(cause, errors.UnsupportedForMessageFormatError):
        return UserError("Kafka refuses the records' format, as Event Hubs does for zstd. Try --compression gzip.")
    if is_denial(cause):
        return UserError(f"Kafka denies access ({cause!r}). Grant {_GRANTS[type(cause)]}.")
    if isinstance(cause, errors.MessageSizeTooLargeError):
        return UserError("A record is over a topic's max.message.bytes. Raise that to what `podledger topics` shows.")
    if isinstance(cause, errors.InvalidSessionTimeoutError):
        return UserError("Kafka refuses this --session-timeout. Unless changed, its limits are 6 s and 1,800 s.")
    return UserError(f"Kafka failed a request ({cause!r}). Check the broker and its advertised.listeners, then retry.")
