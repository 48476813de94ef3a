"""A bucket of S3, or of any server that speaks its API."""

import contextlib
import re
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from portal.core.files.errors import Damaged, StoreError
from portal.core.files.s3_address import S3Address
from portal.text.terminal import clean_message

CONNECT_SECONDS, SILENCE_SECONDS, TRIES = 5, 10, 2
TURN_SECONDS = 1  # in which another thread may find that an outage is over
CONNECTIONS = 50  # that one process keeps open


class Bucket:
    def __init__(self, address: S3Address) -> None:
        self._address = address
        self._outage = ""  # why the last call got no answer
        self._asking_again = threading.Lock()

    def put(self, key: str, data: bytes) -> None:
        with self._calling():
            self._client.put_object(**self._object(key), Body=data)

    def get(self, key: str) -> bytes:
        with self._calling(), contextlib.closing(self._client.get_object(**self._object(key))["Body"]) as body:
            return bytes(body.read())

    def delete(self, key: str) -> None:
        with contextlib.suppress(Damaged), self._calling():  # Google's API minds if it is gone already
            self._client.delete_object(**self._object(key))

    def _object(self, key: str) -> dict[str, str]:
        return {"Bucket": self._address.bucket, "Key": self._address.prefix + key}

    @cached_property
    def _client(self) -> Any:
        """All threads share it, and so its connections and the credentials of a workload identity."""
        address = self._address
        config = Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=SILENCE_SECONDS,
            retries={"total_max_attempts": TRIES, "mode": "standard"},
            max_pool_connections=CONNECTIONS,
            # Many servers refuse boto3's own checksums, and each part has its SHA-256 anyway.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        session = boto3.Session(address.key or None, address.secret or None, region_name=address.region or None)
        return session.client("s3", endpoint_url=address.endpoint or None, config=config)

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        with self._turn():
            try:
                yield
            except exceptions.ClientError as error:
                said = error.response.get("Error", {})
                if said.get("Code") == "NoSuchKey":
                    raise Damaged("A part of the file is missing from S3.") from None
                raise self._error(f"{said.get('Message') or 'It refused'} ({said.get('Code')})") from None
            except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
                self._outage = re.sub(r':? "https?://[^"]*"', "", str(error))  # an object's address helps nobody
                raise self._error(self._outage) from None
            except (exceptions.BotoCoreError, OSError, ValueError) as error:
                if isinstance(error, exceptions.NoCredentialsError):
                    vars(self).pop("_client", None)  # it would never look for them again
                raise self._error(str(error)) from None

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """In an outage one thread at a time waits for it, or they would soon hold every connection to the database."""
        is_asking = bool(self._outage) and self._asking_again.acquire(timeout=TURN_SECONDS)
        try:
            if not is_asking and (outage := self._outage):
                raise self._error(outage)
            yield
            self._outage = ""
        finally:
            if is_asking:
                self._asking_again.release()

    def _error(self, why: str) -> StoreError:
        for secret in filter(None, (self._address.secret, self._address.key)):  # some servers repeat the key
            why = why.replace(secret, "***")
        return StoreError(f"The file store, which is S3, does not work: {clean_message(why, 500)}")
