"""A QTI package, or a file of usage data alone. Neither states its metric or its models."""

import re
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from shadowcat.attributes import column_key
from shadowcat.errors import Faults, InputError, listing
from shadowcat.formats.cells import strict_number
from shadowcat.formats.files import Archive, is_zip
from shadowcat.formats.layouts import base, unread
from shadowcat.formats.qti.documents import children, local, parse, within, wording
from shadowcat.formats.qti.packages import Package
from shadowcat.formats.sources import Source
from shadowcat.formats.tables import table_of
from shadowcat.irt.items import Item

_PARAMETER = re.compile(r"(?:IRT)?[-_ ]?([A-Z])(?:[-_ ]?PAR(?:A?M|AMETER)|(?<=IRT[-_ ].))")
Statistics = dict[str, list[Element]]  # By the parameter's letter.


class Qti(base.Layout):
    """The layout ``qti``: the statistics A-Param to D-Param in QTI usage data.

    The user states D, and the model of any polytomous items. A package also gives attributes,
    passages and rules.
    """

    takes = ("model", "group")

    def read(self, source: Source, options: base.Options) -> base.Reading:
        package = Package(Archive(data, source.name)) if is_zip(data := source.data()) else None
        usage = {source.name: parse(data, source.name)} if package is None else package.usage
        found = list(_parameters(usage))
        sloped = any(letter == "A" for _, _, letter, _ in found)
        if options.group is not None:
            options.group_among(
                source.name, dict.fromkeys(g for groups, *_ in found for g in groups)
            )
            found = [each for each in found if options.group in each[0]]
        if package is None or not package.entries:
            if not (ids := list(dict.fromkeys(target for _, target, _, _ in found))):
                raise InputError(
                    f"{source.name}: it has no items, and no usage data such as B-Param"
                )
            table = table_of(source.name, {"ID": ids}, range(1, len(ids) + 1))
            places = {id_: {place} for place, id_ in enumerate(ids)}
        else:
            table, places = package.table(), {}
            for place, entry in enumerate(package.entries.values()):
                for name in (entry.resource, entry.own, *entry.references):
                    places.setdefault(name, set()).add(place)

        statistics: list[Statistics] = [{} for _ in range(len(table))]
        faults = Faults()
        groups = list(dict.fromkeys(g for own, *_ in found for g in own))
        for target in dict.fromkeys(target for _, target, _, _ in found):
            if len(places.get(target, ())) != 1:
                cause = "the id of several items" if target in places else "not in the package"
                faults.add(source.name, f"usage data names {target}, which is {cause}")
        faults.raise_any()
        for _, target, letter, element in found:
            statistics[min(places[target])].setdefault(letter, []).append(element)
        items: list[Item | None] = []
        if found:
            _refuse_unread(source.name, usage, {letter for _, _, letter, _ in found})
        for id_, own in zip(table.need("ID").text, statistics, strict=True):
            with faults.at(f"{source.name} (item {id_})"):
                items.append(_item(id_, _values(own, groups), sloped, options) if own else None)
        faults.raise_any()
        return base.Reading(table, items, rules=[] if package is None else package.rules())


def _refuse_unread(source: str, usage: Mapping[str, Element], letters: set[str]) -> None:
    """A statistic that looks like a parameter must not be passed over for its name."""
    meanings = {
        f"A|{unread.SLOPE}": None if "A" in letters else "the slope is called A-Param",
        f"[CG]|{unread.GUESSING}": None if "C" in letters else "guessing is called C-Param",
        rf"U|{unread.UPPER}|{unread.STEP}|(IRT\.?)?[A-D]\.?\d+(\.?PAR.*)?|.*\.PARA?M\.?\d+": (
            "only A-Param, B-Param, C-Param and a mapping D-Param are supported"
        ),
    }
    for name in dict.fromkeys(each.get("name", "") for root in usage.values() for each in root):
        for pattern, advice in meanings.items():
            read = _PARAMETER.fullmatch(name.strip().upper())
            if advice and not read and re.fullmatch(pattern, column_key(name)):
                raise InputError(f"{source}: the statistic {name} would not be read; {advice}")


def _parameters(
    usage: Mapping[str, Element],
) -> Iterator[tuple[tuple[str, str], str, str, Element]]:
    """Each IRT statistic's file and context, its item, its letter, and itself."""
    for file, root in usage.items():
        for statistic in root:
            name = _PARAMETER.fullmatch(statistic.get("name", "").strip().upper())
            if name is None:
                continue
            groups = file, statistic.get("context", file)
            for target in children(statistic, "targetobject"):
                if target.get("objectType", "item") == "item":
                    part = " for a part of the item" if target.get("partIdentifier") else ""
                    yield groups, target.get("identifier", ""), name[1] + part, statistic


def _values(statistics: Statistics, groups: list[str]) -> dict[str, list[float]]:
    found = {}
    contexts = [{e.get("context") for e in own} for own in statistics.values()]
    if not set.intersection(*contexts):
        raise InputError(f"its parameters come from different contexts, among {listing(groups)}")
    for letter, elements in statistics.items():
        steps = local(elements[0].tag) == "categorizedstatistic"
        if letter not in ("D" if steps else "ABC"):
            raise InputError(f"its {'mapping of ' * steps}parameter {letter} is not supported")
        first, *others = map(_numbers, elements)
        if any(other != first for other in others):
            raise InputError(
                f"it has several values of {letter}; choose a file or a context with bank.group or "
                f"--group, among {listing(groups)}"
            )
        found[letter] = first
    return found


def _numbers(statistic: Element) -> list[float]:
    if not (entries := list(within(statistic, "mapentry"))):
        return [strict_number(" ".join(map(wording, children(statistic, "value"))))]
    steps = {re.sub(r"\D", "", e.get("mapKey", "")): e.get("mappedValue", "") for e in entries}
    keys = [str(k + 1) for k in range(len(entries))]
    if steps.keys() != set(keys):
        raise InputError("its steps must be numbered from 1 without a gap, as d1, d2, ...")
    return [strict_number(steps[key]) for key in keys]


def _item(id_: str, values: dict[str, list[float]], sloped: bool, options: base.Options) -> Item:
    def one(letter: str) -> float:
        if letter not in values:
            raise InputError(f"it has no {letter}-Param")
        return values[letter][0]

    a, c = one("A") if sloped else 1.0, values.get("C", [0.0])[0]
    if "D" not in values:
        return base.dichotomous(a, one("B"), c)
    if c:
        raise InputError("it has both steps and a guessing parameter, which no supported model has")
    model = options.model_of(id_, ["graded", "gpcm", "graded-deviations", "gpcm-deviations"])
    steps = [one("B") - d for d in values["D"]] if model.endswith("deviations") else values["D"]
    return base.polytomous(model.partition("-")[0], a, steps)
