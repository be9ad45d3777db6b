"""Objects on S3, behind the part of `pathlib.Path` that we use. boto3 lists and writes, and Arrow reads."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from oncorisk.core.errors import OncoriskError, UsageError

# Every AWS client asks the instance metadata address unless it is told not to.
os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")

_FIXED_KEYS = ("env", "shared-credentials-file", "config-file")
_REFUSALS = {"403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "NoSuchBucket"}
CONNECTIONS = 16


class StoreError(OncoriskError):
    """S3 failed. Its messages quote object names, so only the kind of failure is told."""


@dataclass(frozen=True)
class Access:
    """How to reach the store. It travels to workers inside their tasks, which neither engine logs."""

    endpoint: str | None
    region: str
    # None for a role, whose keys expire: each process then asks for its own.
    fixed_keys: tuple[str, str, str | None] | None = field(repr=False)

    @classmethod
    def configured(cls) -> "Access":
        try:
            session = boto3.Session()
            found, client = session.get_credentials(), session.client("s3")
        except (BotoCoreError, ValueError) as error:
            raise UsageError(f"The AWS configuration cannot be used: {error}") from None
        keys = _keys(found)
        endpoint = client.meta.endpoint_url
        return cls(
            None if endpoint.endswith(".amazonaws.com") and endpoint.startswith("https://s3.") else endpoint,
            os.environ.get("AWS_REGION") or session.region_name or "us-east-1",
            keys if found.method in _FIXED_KEYS else None,
        )

    @property
    def keys(self) -> tuple[str, str, str | None]:
        return self.fixed_keys or _keys(_role())

    @property
    def client(self) -> Any:
        return _client(self)

    @property
    def arrow(self) -> Any:
        return _arrow(self, self.keys)

    @property
    def delta_options(self) -> dict[str, str]:
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        options = dict(zip(names, self.keys, strict=True))
        options |= {"aws_region": self.region, "aws_endpoint_url": self.endpoint}
        if self.endpoint and self.endpoint.startswith("http:"):
            options["aws_allow_http"] = "true"
        return {name: value for name, value in options.items() if value}


def _keys(credentials: Any) -> tuple[str, str, str | None]:
    if credentials is None:
        raise UsageError(
            "No AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. "
            "To use the machine's own role, set AWS_EC2_METADATA_DISABLED=false."
        )
    frozen = credentials.get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token


@cache
def _role() -> Any:
    return boto3.Session().get_credentials()


@cache
def _client(access: Access) -> Any:
    config = Config(connect_timeout=10, max_pool_connections=4 * CONNECTIONS, retries={"mode": "standard"})
    session = boto3.Session(*access.fixed_keys or (), region_name=access.region)
    return session.client("s3", endpoint_url=access.endpoint, config=config)


@lru_cache(4)
def _arrow(access: Access, keys: tuple[str, str, str | None]) -> Any:
    from pyarrow.fs import S3FileSystem

    named = dict(zip(("access_key", "secret_key", "session_token"), keys, strict=True))
    return S3FileSystem(**named, region=access.region, endpoint_override=access.endpoint, request_timeout=60)


class Status(NamedTuple):
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: str  # the ETag, which like an inode tells a replaced object from the old one


@dataclass(frozen=True, order=True)
class S3Path:
    """It has no `__fspath__`, so that code which needs a local file fails instead of making one."""

    bucket: str
    key: str
    access: Access = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"s3://{self.in_arrow}"

    as_posix = __str__

    def __truediv__(self, name: object) -> "S3Path":
        return replace(self, key=f"{self._prefix}{name}")

    @property
    def in_arrow(self) -> str:
        return f"{self.bucket}/{self.key}".removesuffix("/")

    @property
    def parts(self) -> tuple[str, ...]:
        return ("s3:", *self.in_arrow.split("/"))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "S3Path":
        return replace(self, key=self.key.rpartition("/")[0])

    @property
    def parents(self) -> list["S3Path"]:
        return [self.parent, *self.parent.parents] if self.key else []

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def is_relative_to(self, other: object) -> bool:
        return self == other or other in self.parents

    def relative_to(self, other: "S3Path") -> PurePosixPath:
        return PurePosixPath(self.key).relative_to(other.key)

    def resolve(self) -> "S3Path":
        return self

    expanduser = absolute = resolve

    def mkdir(self, *_: object, **__: object) -> None:
        """A folder exists while it holds an object."""

    def stat(self) -> Status:
        found = self.call("head_object", Key=self.key)
        return _status(found["ContentLength"], found)

    def is_file(self) -> bool:
        try:
            return bool(self.key and self.stat())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        return next(self.objects(page=2), None) is not None

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def objects(self, page: int = 1000) -> Iterator[tuple["S3Path", Status]]:
        """Every object below this folder, without the empty ones that some tools make for folders."""
        for listing in self.pages("list_objects_v2", MaxKeys=page):
            for each in listing.get("Contents", ()):
                if not each["Key"].endswith("/"):
                    yield replace(self, key=each["Key"]), _status(each["Size"], each)

    def iterdir(self) -> Iterator["S3Path"]:
        for listing in self.pages("list_objects_v2", Delimiter="/"):
            folders = (each["Prefix"].removesuffix("/") for each in listing.get("CommonPrefixes", ()))
            files = (each["Key"] for each in listing.get("Contents", ()) if not each["Key"].endswith("/"))
            yield from (replace(self, key=key) for key in (*folders, *files))

    def glob(self, pattern: str) -> Iterator["S3Path"]:
        first, _, rest = pattern.partition("/")
        for child in self.iterdir():
            if fnmatchcase(child.name, first):
                yield from child.glob(rest) if rest else [child]

    def read_bytes(self) -> bytes:
        with self.explained():
            return self.call("get_object", Key=self.key)["Body"].read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def write_bytes(self, content: bytes) -> None:
        self.call("put_object", Key=self.key, Body=content)

    def write_text(self, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(text.encode(encoding))

    def upload(self, file: IO[bytes]) -> None:
        with self.explained():
            self.access.client.upload_fileobj(file, self.bucket, self.key)

    def copy_from(self, source: "S3Path") -> None:
        """Within the store, so that no byte passes through this machine."""
        with self.explained():
            self.access.client.copy({"Bucket": source.bucket, "Key": source.key}, self.bucket, self.key)

    def unlink(self, missing_ok: bool = True) -> None:
        self.call("delete_object", Key=self.key)

    def remove(self) -> None:
        """This object, or all below it."""
        for listing in self.pages("list_objects_v2"):
            self._delete({"Key": each["Key"]} for each in listing.get("Contents", ()))
        if self.is_file():
            self.unlink()

    @property
    def keeps_versions(self) -> bool:
        return "Status" in self.call("get_bucket_versioning")

    def remove_remnants(self) -> None:
        """What a delete leaves below this folder: parts of unfinished uploads, and earlier versions."""
        for listing in self.pages("list_multipart_uploads"):
            for each in listing.get("Uploads", ()):
                self.call("abort_multipart_upload", Key=each["Key"], UploadId=each["UploadId"])
        if self.keeps_versions:
            # Listed first, since a page's last version must still exist when the next page is asked for.
            listings = list(self.pages("list_object_versions"))
            # A marker's key can name a patient. Markers go last, or what they hide would come back.
            for kind in ("Versions", "DeleteMarkers"):
                for listing in listings:
                    old = (
                        each for each in listing.get(kind, ()) if kind != "Versions" or not each["IsLatest"]
                    )
                    self._delete({"Key": each["Key"], "VersionId": each["VersionId"]} for each in old)

    def _delete(self, objects: Iterable[dict[str, str]]) -> None:
        if listed := list(objects):
            for refusal in self.call("delete_objects", Delete={"Objects": listed}).get("Errors", ()):
                raise self._failure(refusal["Code"])

    def call(self, operation: str, **arguments: Any) -> Any:
        with self.explained():
            return getattr(self.access.client, operation)(Bucket=self.bucket, **arguments)

    def pages(self, operation: str, **arguments: Any) -> Iterator[Any]:
        with self.explained():
            paginator = self.access.client.get_paginator(operation)
            yield from paginator.paginate(Bucket=self.bucket, Prefix=self._prefix, **arguments)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """A store that fails is not an OSError, or it would be taken for a damaged file."""
        try:
            yield
        except ClientError as error:
            code = error.response["Error"].get("Code", "")
            if code in ("404", "NoSuchKey"):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from None
            raise self._failure(code) from None
        except (BotoCoreError, Boto3Error) as error:
            raise self._failure(type(error).__name__) from None
        except OSError as error:
            if found := re.search(r"AWS Error (\w+)|Generic S3 error", str(error)):  # Arrow's, or deltalake's
                raise self._failure(found[1] or "a request failed") from None
            raise

    def _failure(self, kind: str) -> OncoriskError:
        if kind in _REFUSALS:
            return UsageError(f"s3://{self.bucket} refused: {kind}. Check its name, and the keys' rights.")
        return StoreError(f"Cannot use s3://{self.bucket}: {kind}. Check that the store is up, and repeat.")

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""


def _status(size: int, found: dict[str, Any]) -> Status:
    changed = int(found["LastModified"].timestamp()) * 10**9
    return Status(size, changed, changed, found["ETag"])
