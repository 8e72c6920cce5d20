"""The protocol's requests and replies, in the standard's dialect and in TAO's."""

import base64
import json
import math
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field, StrictFloat, StrictInt

from shadowcat.errors import InputError
from shadowcat.service.desk import Turn

_STATUSES = (
    "final",
    "initial",
    "pendingresponseprocessing",
    "pendingsubmission",
    "pendingexternalscoring",
)


class Section(BaseModel):
    sectionConfiguration: str = Field(
        description='Base64 of a packed design, or of {"design": "NAME"}'
    )
    qtiUsagedata: str | None = None
    qtiMetadata: dict[str, Any] | str | None = None

    def configuration(self) -> bytes:
        try:
            return base64.b64decode("".join(self.sectionConfiguration.split()), validate=True)
        except ValueError:
            raise InputError("sectionConfiguration is not base64") from None


class PriorDatum(BaseModel):
    key: str
    value: str | StrictInt | StrictFloat


class NewSession(BaseModel):
    personalNeedsAndPreferences: str | None = None
    demographics: str | None = None
    priorData: list[PriorDatum] | None = Field(None, max_length=1000)


class Value(BaseModel):
    value: Any = None
    baseType: str | None = None


class Outcome(BaseModel):
    identifier: str
    cardinality: str | int | None = None
    baseType: str | int | None = None
    value: list[Value] | None = None


class ItemResult(BaseModel):
    identifier: str
    datestamp: str | None = None
    sessionStatus: str
    outcomeVariables: list[Outcome] | None = None

    def values(self, name: str) -> list[Any]:
        named = (o for o in self.outcomeVariables or [] if o.identifier.upper() == name)
        return [each.value for outcome in named for each in outcome.value or []]

    def score(self) -> float | None:
        if [str(value).lower() for value in self.values("SKIPPED")] == ["true"]:
            if self.values("SCORE"):
                raise InputError(f"item {self.identifier} is both SKIPPED and scored")
            return None
        try:
            (value,) = self.values("SCORE")
            if not isinstance(value, bool) and math.isfinite(score := float(value)):
                return score
        except (ValueError, TypeError, OverflowError):
            pass
        raise InputError(
            f"item {self.identifier} needs one number as its SCORE, or SKIPPED as true"
        )


class AssessmentResult(BaseModel):
    itemResult: list[ItemResult] | None = None


class Results(BaseModel):
    assessmentResult: AssessmentResult
    sessionState: str | None = None

    def scores(self) -> dict[str, float | None]:
        """Of the final results. Any other may still hold a score's default."""
        found: dict[str, float | None] = {}
        for result in self.assessmentResult.itemResult or []:
            if (status := result.sessionStatus.lower().replace("_", "")) not in _STATUSES:
                raise InputError(
                    f"item {result.identifier} has the unknown status {result.sessionStatus!r}"
                )
            if (
                status == "final"
                and found.setdefault(result.identifier, score := result.score()) != score
            ):
                raise InputError(f"item {result.identifier} has two different scores")
        return found

    @property
    def from_tao(self) -> bool:
        return any(
            result.sessionStatus.isupper() for result in self.assessmentResult.itemResult or []
        )


class SectionCreated(BaseModel):
    sectionIdentifier: str


class Items(BaseModel):
    itemIdentifiers: list[str]


class SectionFound(BaseModel):
    items: Items
    section: Section


class NextItems(Items):
    stageLength: int


class SessionCreated(BaseModel):
    sessionIdentifier: str
    nextItems: NextItems
    sessionState: str


class Progressed(BaseModel):
    nextItems: NextItems | None = Field(None, description="Left out once the test is over")
    assessmentResult: dict[str, Any]
    sessionState: str


class StatusInfo(BaseModel):
    imsx_codeMajor: str
    imsx_severity: str
    imsx_description: str
    imsx_codeMinor: dict[str, Any]


def next_items(turn: Turn) -> dict[str, Any]:
    """The state stays on the server, so the client is handed only the step's number."""
    return {
        "nextItems": {"itemIdentifiers": turn.items, "stageLength": len(turn.items)},
        "sessionState": f"step-{turn.step}",
    }


def progressed(turn: Turn, *, tao: bool) -> dict[str, Any]:
    variables = [
        {
            "identifier": name,
            "cardinality": "single",
            "baseType": kind,
            "value": [{"value": text, "baseType": kind}],
        }
        for name, kind, text in turn.outcomes
    ]
    reply = next_items(turn)
    test: dict[str, Any] = {"outcomeVariables": variables}
    if not tao:  # Its client warns of these two fields, and of a missing list of items.
        test |= {
            "identifier": turn.session,
            "datestamp": datetime.fromtimestamp(turn.time, UTC).isoformat(),
        }
        if not turn.items:
            del reply["nextItems"]
    return reply | {"assessmentResult": {"testResult": test}}


def as_sent(section: Section) -> dict[str, Any]:
    sent = {name: value for name, value in section if value is not None}
    try:
        json.dumps(sent, allow_nan=False)
    except (ValueError, RecursionError):
        raise InputError(
            "qtiMetadata holds a number that is not finite, or nests too deep"
        ) from None
    return sent
