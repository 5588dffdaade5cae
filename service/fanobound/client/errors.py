"""The client's exceptions."""

from fanobound.errors import InputError
from fanobound.resources import Problem

_INVALID_INPUT_STATUSES = (400, 413, 415, 422)


class ServiceError(OSError):
    """The service returned a problem.

    Attributes: `problem`, whose `status` is the HTTP status; and `code` and `field`, as in
    `InputError`.
    """

    def __init__(self, problem: Problem) -> None:
        field_messages = [
            f"{e.field}: {e.message}" for e in problem.errors if e.message not in problem.detail
        ]
        super().__init__("\n".join([problem.detail, *field_messages]))
        self.problem, self.code, self.field = problem, problem.code or "unknown", problem.field

    def __reduce__(self) -> tuple[type["ServiceError"], tuple[Problem]]:
        return type(self), (self.problem,)


class RequestRefused(ServiceError, InputError):
    """The data or the request is invalid, whether detected on submission or in the job."""


class JobFailed(ServiceError):
    """A job was cancelled, or failed for a reason other than invalid input."""


def build_error(problem: Problem, default_type: type[ServiceError] = ServiceError) -> ServiceError:
    """Return `RequestRefused` if `problem` reports invalid input, and otherwise `default_type`."""
    return (RequestRefused if problem.status in _INVALID_INPUT_STATUSES else default_type)(problem)
