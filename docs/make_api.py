"""Writes docs/api.md from the docstrings: python docs/make_api.py"""

import ast
import inspect
import pkgutil
import re
import textwrap
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).with_name("api.md")

# A name without a dot is in `shadowcat`. A class shows all its public methods and properties,
# unless those to show are listed in brackets.
JOBS = {
    "Banks": """Bank import_bank generate_bank probabilities item_information test_information
        mdisc mdiff""",
    "Rules": """Length[] Count[] Sum[] Mean[] PerPassage[] Include[] Exclude[] Enemies[]
        AllOrNone[] Order[] Exposure[]""",
    "Designs": "Design new pack check Check audit",
    "Live tests": """Engine Session Result Store MemoryStore[] FileStore[]
        shadowcat.live.store.Usage shadowcat.live.catsim.CatsimSelector[]
        shadowcat.live.catsim.bank_from_catsim""",
    "Studies and scoring": "simulate Simulation compare Study Plots tradeoff Tradeoff score",
    "Fixed forms and pools": "assemble split Forms",
    "Multistage panels": "panels Panels",
    "Evidence": "technical_report TechnicalReport monitor Monitoring explain Explanation",
    "Planning the pool": "plan Plan",
    "The service": "shadowcat.service.operator.Operator",
    "Errors": "ShadowcatError InputError InfeasibleError LimitError DesignWarning",
    "Plugin protocols": """shadowcat.irt.criteria.Criterion shadowcat.selection.method.Method
        shadowcat.stopping.rules.StopRule shadowcat.exposure.methods.ExposureMethod
        shadowcat_solvers.Solver shadowcat_solvers.general.GeneralSolver[run]
        shadowcat.formats.layouts.base.Layout[read]
        shadowcat.formats.layouts.base.TableLayout[parameters,item]""",
    "What plugins are handed and return": """shadowcat.irt.items.Items[dimensions,categories]
        shadowcat.irt.items.Item[] shadowcat.irt.standing.Standing[estimate]
        shadowcat.irt.likelihood.Responses[] shadowcat.irt.estimators.Estimate[se]
        shadowcat.irt.prior.Prior[sd] shadowcat.selection.method.Setting[]
        shadowcat.selection.method.Choice[] shadowcat.exposure.offer.Offer[pool,barred]
        shadowcat.sequence.sequence.Sequence[open_items]
        shadowcat.exposure.eligibility.Eligibility[] shadowcat.exposure.offer.Steering[]
        shadowcat.delivery.progress.Progress shadowcat.exposure.methods.Ground[]
        shadowcat.exposure.methods.Visits[] shadowcat.exposure.methods.Draw[]
        shadowcat_solvers.Program[] shadowcat_solvers.Round[] shadowcat_solvers.Limits[]
        shadowcat_solvers.Solution[] shadowcat_solvers.general.Problem[]
        shadowcat_solvers.general.Outcome[] shadowcat.formats.layouts.base.Options[]
        shadowcat.formats.layouts.base.Reading[]""",
}
# Users are given these and never build them, so their constructors are not shown.
RETURNED = """Bank Check Explanation Forms Monitoring Panels Plan Plots Progress Result Session
    Simulation Study TechnicalReport Tradeoff"""
# These are for the package's other modules.
INTERNAL = """Bank.columns_of Bank.id_array Bank.items_of Bank.passage_count Bank.passage_items
    Bank.places Check.refused Design.ends_early Design.exposure_method Design.inputs
    Design.min_items Design.needs_calibration Design.of Progress.of_segment Engine.claims_of
    Engine.load Forms.files Result.of Result.outcomes Session.answer_planned Session.planned
    Simulation.write Study.conclude Tradeoff.files Plan.files Design.controls_exposure
    Design.gives_panels Panels.files TechnicalReport.files Monitoring.files Explanation.files"""
_LISTS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"}


class Entry(NamedTuple):
    """A public class, function, method or property."""

    name: str
    module: str  # To import it from; empty for a member of a class.
    signature: str
    arguments: list[str]  # Or a class's fields.
    returns: bool  # Whether a call gives a value.
    text: str  # The docstring, up to its first section.
    sections: dict[str, dict[str, str] | str]


def parsed(thing):
    """A NumPy-style docstring as its opening text and its sections."""
    doc = inspect.cleandoc(thing.__doc__ or "")
    if doc.startswith(f"{thing.__name__}("):  # Python makes one up for a dataclass or a tuple.
        doc = ""
    text, *rest = re.split(r"(?m)^(\w[\w ]*)\n-{3,}$", doc)
    sections = dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))
    for title in _LISTS & set(sections):
        listed = re.findall(r"(?m)^(\S.*)((?:\n(?: .*)?$)*)", sections[title])
        sections[title] = {name: " ".join(words.split()) for name, words in listed}
    return text.strip(), sections


def _signature(thing):
    """The call as text, and its arguments, with nothing that differs between Pythons or runs."""
    found = inspect.signature(thing).parameters.values()
    hidden = "self", "cls", "origin"
    call = inspect.Signature([p.replace(annotation=p.empty) for p in found if p.name not in hidden])
    text = re.sub(r"<[\w.]*\.(\w+) object at \w+>", r"\1()", str(call))
    return text.replace("<factory>", "..."), list(call.parameters)


def _function(name, module, member):
    is_property = isinstance(member, property | cached_property)
    for wrapped in ("fget", "func", "__func__"):
        member = getattr(member, wrapped, member)
    returns = ast.parse(textwrap.dedent(inspect.getsource(member))).body[0].returns
    kind = re.sub(r"\w+\.|'", "", ast.unparse(returns))
    kind = re.sub(r"\b(Floats|Ints|Bools)\b", "array", kind)
    if is_property:
        return Entry(name, module, f": {kind}", [], False, *parsed(member))
    (call, arguments), gives = _signature(member), kind != "None"
    call += f" -> {kind}" if gives else ""
    return Entry(name, module, call, arguments, gives, *parsed(member))


def _class(name, module, kind):
    is_abstract = inspect.isabstract(kind) or getattr(kind, "_is_protocol", False)
    if name in RETURNED.split() or is_abstract or issubclass(kind, Exception):
        fields = getattr(kind, "__dataclass_fields__", ())
        return Entry(name, module, "", [f for f in fields if f[0] != "_"], False, *parsed(kind))
    return Entry(name, module, *_signature(kind), False, *parsed(kind))


def _members(kind):
    """Its public methods and properties, with those that it inherits within the package."""
    routines = property | cached_property | classmethod | staticmethod
    return {
        key: member
        for base in reversed(kind.__mro__)
        for key, member in vars(base).items()
        if base.__module__.startswith("shadowcat")
        and (key[0] != "_" or key == "__call__")
        and (inspect.isfunction(member) or isinstance(member, routines))
    }


def entries(job):
    """All that the reference shows under one of the `JOBS`."""
    for listed in JOBS[job].split():
        module, name, shown = re.fullmatch(r"(?:(.*)\.)?(\w+)(?:\[(.*)\])?", listed).groups()
        module = module or "shadowcat"
        thing = pkgutil.resolve_name(f"{module}:{name}")
        if not inspect.isclass(thing):
            yield _function(name, module, thing)
            continue
        yield _class(name, module, thing)
        members = _members(thing)
        for key in members if shown is None else re.findall(r"\w+", shown):
            if f"{name}.{key}" not in INTERNAL.split():
                yield _function(f"{name}.{key}", "", members[key])


def markdown(entry):
    parts = [f"{'###' if entry.module else '####'} `{entry.name}`"]
    code = [f"from {entry.module} import {entry.name}"] * (entry.module not in ("", "shadowcat"))
    if entry.signature:
        # A line breaks only between arguments.
        pieces = (entry.name + entry.signature).replace(" ", "\0").replace(",\0", ", ")
        lines = textwrap.wrap(pieces, 96, subsequent_indent="    ", break_on_hyphens=False)
        code += [line.replace("\0", " ") for line in lines]
    if code:
        parts.append("\n".join(["```text", *code, "```"]))
    prose = [entry.text]
    for title, body in entry.sections.items():
        if isinstance(body, dict):
            body = "\n".join(f"- `{name}`: {words}" for name, words in body.items())
        prose += [f"**{title}**", body]
    return "\n\n".join([*parts, *(part.replace("``", "`") for part in prose if part)])


def reference():
    parts = [
        "# API reference",
        "Names are in `shadowcat` unless an import is shown, and all are typed. This page is\n"
        "written from the docstrings by `python docs/make_api.py`.",
        "\n".join(f"- [{job}](#{job.lower().replace(' ', '-')})" for job in JOBS),
    ]
    for job in JOBS:
        parts += [f"## {job}", *map(markdown, entries(job))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
