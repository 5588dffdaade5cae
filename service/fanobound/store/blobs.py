"""The files of datasets and challengers, in a directory or in an S3 bucket."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from fanobound.errors import InputError
from fanobound.problems import StorageError

METADATA_TIMEOUT = 5
"""The read timeout of an S3 call that transfers no data."""
TRANSFER_TIMEOUT = 60
"""The read timeout of any other S3 call. It also bounds the upload of one chunk."""

# Keyed by S3 error codes, which obstore exposes only in its message. The first match is used.
_CONFIGURATION_ERRORS = {
    "AuthorizationHeaderMalformed|PermanentRedirect|IllegalLocationConstraint|redirect without": (
        "is in another region. Set AWS_REGION to the bucket's."
    ),
    "InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|401 Unauthorized": (
        "rejects the credentials. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    ),
    "RequestTimeTooSkewed": "rejects the request time. Correct the machine's clock.",
    "NoSuchBucket": "has no such bucket. Create it, or correct FANOBOUND_BLOB_URL.",
    "AccessDenied|403 Forbidden": (
        "denies access. The credentials need s3:ListBucket, s3:GetObject, s3:PutObject, "
        "s3:DeleteObject and s3:AbortMultipartUpload."
    ),
}


class LocalBlobs:
    """Blobs in a directory.

    Files are moved and read directly: obstore would copy them and never fsync.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir(exist_ok=True)

    def put_file(self, id: str, file: Path) -> None:
        """Move `file` into the storage as blob `id`."""
        _sync_to_disk(file)
        file.replace(self._directory / _get_filename(id))
        _sync_to_disk(self._directory)

    def fetch_file(self, id: str, scratch_directory: Path) -> Path:
        """Return the path of blob `id`, or raise `FileNotFoundError`."""
        return (self._directory / _get_filename(id)).resolve(strict=True)

    def delete(self, id: str) -> None:
        (self._directory / _get_filename(id)).unlink(missing_ok=True)

    def check_access(self) -> None:
        """Raise `StorageError` if the storage is unavailable."""
        if not os.access(self._directory, os.W_OK):
            raise StorageError("The datasets directory is not writable.")


class S3Blobs:
    """Blobs on S3. The endpoint, region and credentials come from the AWS_* variables."""

    def __init__(self, url: str) -> None:
        options = _read_profile_options()
        self._bucket = _open_bucket(url, options, TRANSFER_TIMEOUT, retries=6)
        self._metadata_bucket = _open_bucket(url, options, METADATA_TIMEOUT, retries=1)

    def put_file(self, id: str, file: Path) -> None:
        with _translate_s3_errors():
            obstore.put(
                self._bucket, _get_filename(id), file, chunk_size=16 * 2**20, max_concurrency=4
            )

    def fetch_file(self, id: str, scratch_directory: Path) -> Path:
        """Download blob `id` into `scratch_directory` and return its path."""
        local_path = scratch_directory / _get_filename(id)
        with _translate_s3_errors(allow_missing=True), local_path.open("wb") as file:
            file.writelines(obstore.get(self._bucket, _get_filename(id)).stream())
        return local_path

    def delete(self, id: str) -> None:
        with _translate_s3_errors():
            obstore.delete(self._metadata_bucket, _get_filename(id))

    def check_access(self) -> None:
        with _translate_s3_errors():
            obstore.list_with_delimiter(self._metadata_bucket, "nothing")


def _read_profile_options() -> dict[str, Any]:
    """Return the S3 options of AWS_PROFILE, which obstore does not read.

    As in AWS's tools, the other AWS_* variables take precedence.
    """
    if not (profile := os.environ.get("AWS_PROFILE")):
        return {}
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session()
    try:
        config, credentials = session.get_scoped_config(), session.get_credentials()
    except BotoCoreError as error:
        raise InputError(f"AWS_PROFILE cannot be used: {error}.", "invalid_setting") from error
    if not credentials:
        raise InputError(f"AWS_PROFILE={profile!r} has no credentials.", "invalid_setting")

    def get_credentials() -> dict[str, Any]:
        key, secret, token = credentials.get_frozen_credentials()[:3]
        # botocore renews temporary credentials at least ten minutes before they expire.
        expiry = {"expires_at": datetime.now(UTC) + timedelta(minutes=10)}
        return {"access_key_id": key, "secret_access_key": secret, "token": token, **expiry}

    unset = [name for name in ("region", "endpoint_url") if f"AWS_{name.upper()}" not in os.environ]
    return {"credential_provider": get_credentials} | {n: config[n] for n in unset if n in config}


def _open_bucket(
    url: str, options: dict[str, Any], timeout_seconds: float, retries: int
) -> S3Store:
    timeout = timedelta(seconds=timeout_seconds)
    return S3Store.from_url(
        url,
        **options,
        # Some stores that are otherwise compatible cannot delete in bulk.
        disable_bulk_delete=True,
        # Plain HTTP is used only where the endpoint itself starts with http://.
        client_options={"timeout": timedelta(hours=1), "read_timeout": timeout, "allow_http": True},
        retry_config={"max_retries": retries, "retry_timeout": timeout / 3},
    )


@contextmanager
def _translate_s3_errors(allow_missing: bool = False) -> Iterator[None]:
    """Convert obstore's errors to `StorageError`. obstore raises `FileNotFoundError` for a missing
    bucket as well as for a missing object.
    """
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        if allow_missing and isinstance(error, FileNotFoundError):
            raise
        for pattern, cause in _CONFIGURATION_ERRORS.items():
            if re.search(pattern, str(error)):
                raise StorageError(f"The S3 storage {cause}", "storage_misconfigured") from error
        raise StorageError("The dataset storage cannot be reached. Try again.") from error


def _get_filename(id: str) -> str:
    return f"{id}.safetensors" if id.startswith("challenger_") else f"{id}.parquet"


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
