"""The service's exceptions, and the protocol's form of an error."""

from typing import Any

_MINOR = {
    401: "unauthorisedrequest",
    403: "forbidden",
    404: "unknownobject",
    429: "server_busy",
    500: "internal_server_error",
    503: "server_busy",
}


class WriteConflict(Exception):
    """Another request changed the session or the counts first, so this one must be done again."""


class Refusal(Exception):
    """An error for the client, with its HTTP status and a description."""

    def __init__(self, status: int, description: str) -> None:
        super().__init__(description)
        self.status = status

    def body(self) -> dict[str, Any]:
        """Return the protocol's imsx_StatusInfo."""
        minor = {
            "imsx_codeMinorFieldName": "TargetEndSystem",
            "imsx_codeMinorFieldValue": _MINOR.get(self.status, "invaliddata"),
        }
        return {
            "imsx_codeMajor": "unsupported" if self.status == 405 else "failure",
            "imsx_severity": "error",
            "imsx_description": str(self)[:4000],
            "imsx_codeMinor": {"imsx_codeMinorField": [minor]},
        }
