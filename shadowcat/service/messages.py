"""The protocol's requests and replies, in the standard's dialect and in TAO's."""

import base64
import json
import math
from datetime import UTC, datetime
from typing import Annotated, Any, Required, TypeVar

from pydantic import BaseModel, Field, StrictFloat, StrictInt
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from shadowcat.errors import InputError
from shadowcat.service.replies import Reply

T = TypeVar("T")
_List = Annotated[list[T], Field(fail_fast=True)]  # Listing all faults could take seconds.
_PENDING = ("pendingresponseprocessing", "pendingsubmission", "pendingexternalscoring")
_STATUSES = ("final", "initial", *_PENDING)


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
    priorData: list[PriorDatum] | None = Field(default=None, max_length=1000)

    def prior_data(self) -> list[tuple[str, str]]:
        return [(datum.key, str(datum.value)) for datum in self.priorData or []]


# Dictionaries, which cost less than models: TAO sends all of a test's results with each answer.


class Value(TypedDict, total=False):
    value: Any
    baseType: str | None


class Outcome(TypedDict, total=False):
    identifier: Required[str]
    cardinality: str | int | None
    baseType: str | int | None
    value: _List[Value] | None


class ItemResult(TypedDict, total=False):
    identifier: Required[str]
    datestamp: str | None
    sessionStatus: Required[str]
    outcomeVariables: _List[Outcome] | None
    responseVariables: Any  # Only a duration is read from it, and only by a design with [timing].


class AssessmentResult(TypedDict, total=False):
    itemResult: _List[ItemResult] | None


class Results(TypedDict, total=False):
    assessmentResult: Required[AssessmentResult]
    sessionState: str | None


def scores(results: Results) -> tuple[dict[str, float | None], dict[str, Any], bool]:
    """Return the final scores by item, any durations as they were sent, and whether by TAO.

    Scores that are not final may still be defaults.
    """
    found: dict[str, float | None] = {}
    durations: dict[str, Any] = {}
    tao = False
    for result in results["assessmentResult"].get("itemResult") or ():
        item, stated = result["identifier"], result["sessionStatus"]
        tao = tao or stated.isupper()
        if (status := stated.lower().replace("_", "")) not in _STATUSES:
            raise InputError(f"item {item} has the unknown status {stated!r}")
        if status == "final" and found.setdefault(item, score := _score(result)) != score:
            raise InputError(f"item {item} has two different scores")
        if status == "final":
            for variables in (result.get("outcomeVariables"), result.get("responseVariables")):
                for own in filter(_is_duration, variables if isinstance(variables, list) else ()):
                    durations[item] = own.get("candidateResponse", own)
    return found, durations, tao


def _is_duration(variable: object) -> bool:
    return isinstance(variable, dict) and str(variable.get("identifier")).lower() == "duration"


def _score(result: ItemResult) -> float | None:
    values: dict[str, list[Any]] = {"SCORE": [], "SKIPPED": []}
    for outcome in result.get("outcomeVariables") or ():
        if (own := values.get(outcome["identifier"].upper())) is not None:
            for each in outcome.get("value") or ():
                own.append(each.get("value"))
    if len(skipped := values["SKIPPED"]) == 1 and str(skipped[0]).lower() == "true":
        if values["SCORE"]:
            raise InputError(f"item {result['identifier']} is both SKIPPED and scored")
        return None
    try:
        (value,) = values["SCORE"]
        # Python would read "0_1" as 1.
        odd = isinstance(value, str) and ("_" in value or not value.isascii())
        if not odd and not isinstance(value, bool) and math.isfinite(score := float(value)):
            return score
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(
        f"item {result['identifier']} needs one number as its SCORE, or SKIPPED as true"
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


def next_items(reply: Reply) -> dict[str, Any]:
    """Return the next items, with the step's number as sessionState. The state is not sent."""
    listed = {"itemIdentifiers": [*reply.items, *reply.rest], "stageLength": len(reply.items)}
    return {"nextItems": listed, "sessionState": f"step-{reply.step}"}


def results_body(reply: Reply, *, tao: bool) -> dict[str, Any]:
    """Return the body for submitResults, in the standard's dialect or in TAO's."""
    variables = [
        {
            "identifier": name,
            "cardinality": "single",
            "baseType": kind,
            "value": [{"value": text, "baseType": kind}],
        }
        for name, kind, text in reply.outcomes
    ]
    body = next_items(reply)
    test: dict[str, Any] = {"outcomeVariables": variables}
    if not tao:  # Its client warns of these two fields, and of a missing list of items.
        stamp = datetime.fromtimestamp(reply.time, UTC).isoformat()
        test |= {"identifier": reply.session, "datestamp": stamp}
        if not reply.items:
            del body["nextItems"]
    return body | {"assessmentResult": {"testResult": test}}


def as_sent(section: Section) -> dict[str, Any]:
    """Return a createSection request as JSON values, for getSection to repeat."""
    sent = {name: value for name, value in section if value is not None}
    try:
        json.dumps(sent, allow_nan=False)
    except (ValueError, RecursionError):
        raise InputError(
            "qtiMetadata holds a number that is not finite, or nests too deep"
        ) from None
    return sent
