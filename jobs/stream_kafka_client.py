"""What Spark's Kafka connector is told, and what its failures mean to an operator."""

import re
from pathlib import Path

from oncorisk.core.errors import InputError, OncoriskError, UsageError
from oncorisk.core.settings.stream import KafkaSettings

# The text of a failed task can quote a message, so only the names of Kafka's own errors are taken from it.
_ERROR = re.compile(r"org\.apache\.kafka\.[\w.]+\.(\w+Exception)")
_MISCONFIGURED = ("Authentication", "Authorization", "InvalidConfiguration", "Config", "InvalidTopic", "Sasl")


def client_options(settings: KafkaSettings) -> dict[str, str]:
    if not settings.servers:
        raise UsageError("Set kafka.servers, such as broker.example:9093.")
    protocol = ("SASL_" if settings.user else "") + ("SSL" if settings.tls else "PLAINTEXT")
    client = {
        "bootstrap.servers": settings.servers,
        "security.protocol": protocol,
        "isolation.level": "read_committed",
        "allow.auto.create.topics": "false",
        "enable.metrics.push": "false",
    }
    # By their content, since a cluster's workers do not have the files.
    if settings.ca_file:
        client |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": _read(settings.ca_file)}
    if settings.key_file:
        both = dict.fromkeys(("ssl.keystore.key", "ssl.keystore.certificate.chain"), _read(settings.key_file))
        client |= {"ssl.keystore.type": "PEM"} | both
    if settings.user:
        password = (
            settings.password.get_secret_value() if settings.password else _read(settings.password_file)
        )
        module = "plain.PlainLoginModule" if settings.mechanism == "PLAIN" else "scram.ScramLoginModule"
        client["sasl.mechanism"] = settings.mechanism
        client["sasl.jaas.config"] = (
            f"org.apache.kafka.common.security.{module} required "
            f"username={_quoted(settings.user)} password={_quoted(password)};"
        )
    options = {f"kafka.{name}": value for name, value in client.items()}
    return options | {"maxOffsetsPerTrigger": str(settings.batch_messages)}


def explain_failure(text: str) -> OncoriskError | None:
    """None if it is not Kafka's."""
    if "Some data may have been lost" in text:
        return InputError(
            "Kafka dropped messages before they were read, or a topic was made anew. Start once with "
            "--rewind to read all that it still has, and load what is missing from an extract."
        )
    if found := re.search(r"(Record at topic \S+ partition \d+ offset \d+) has timestamp", text):
        return InputError(
            f"{found[1]} has a timestamp that is not in milliseconds, and Spark cannot pass it."
        )
    if "OutOfMemoryError" in text:
        return UsageError("A batch of messages did not fit in Spark's memory. Lower kafka.batch_messages.")
    names = ", ".join(dict.fromkeys(_ERROR.findall(text)))
    if any(word in names for word in _MISCONFIGURED):
        return UsageError(f"Kafka refused the connection: {names}. Check the settings under [kafka].")
    if names or "Cannot fetch record for offset" in text:
        return OncoriskError(
            f"Reading from Kafka failed: {names or 'no answer'}. Are the brokers up, with these topics?"
        )
    return None


def _read(path: Path | None) -> str:
    try:
        return Path(path or "").read_text().rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not text"
        raise UsageError(f"Cannot read {path}, which the kafka settings name: {why}.") from None


def _quoted(text: str) -> str:
    return '"' + text.translate(str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})) + '"'
