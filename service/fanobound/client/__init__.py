"""A typed client of the service."""

from fanobound.client.client import Client
from fanobound.client.errors import JobFailed, RequestRefused, ServiceError

__all__ = ["Client", "JobFailed", "RequestRefused", "ServiceError"]
