"""A package's items: their ids, metadata and shared stimuli."""

import json
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote
from xml.etree.ElementTree import Element

from shadowcat.attributes import column_key, plain_spaces
from shadowcat.errors import Faults, InputError, listing
from shadowcat.formats.files import Archive
from shadowcat.formats.qti.documents import children, local, member, parse, within, wording
from shadowcat.formats.tables import Table, table_of

MANIFEST = "imsmanifest.xml"
_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_MOST_ATTRIBUTES = 1000
_LOM = {
    "difficulty": "LOM_DIFFICULTY",
    "keyword": "KEYWORD",
    "typicallearningtime": "LEARNING_TIME",
}


@dataclass
class Entry:
    """One item of a package, with its metadata. Usage data may name it by any identifier."""

    resource: str
    own: str
    references: list[str] = field(default_factory=list)
    values: dict[str, list[str]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The identifier that a delivery system sends: that of the test's reference, if one."""
        return self.references[0] if len(set(self.references)) == 1 else self.own

    def add(self, name: str, value: str) -> None:
        value = plain_spaces(value).strip()
        if value and value not in (listed := self.values.setdefault(column_key(name), [])):
            listed.append(value)


class Package:
    """A QTI content package: its items, its sections' selections and its usage data."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self.name = archive, archive.name
        if MANIFEST not in archive:
            raise InputError(
                f"{self.name}: {MANIFEST} must be at the archive's root, not in a folder"
            )
        resources = list(within(self._xml(MANIFEST), "resource"))
        self._resources = {resource.get("identifier", ""): resource for resource in resources}
        self.entries: dict[str, Entry] = {}  # By file.
        self._quotas: list[tuple[str, str, list[Entry], str]] = []
        self.usage: dict[str, Element] = {}
        # By file, since each item may call the same stimulus by another name.
        shared = [resource for resource in resources if "stimulus" in resource.get("type", "")]
        self._stimuli = {self._path(own): own.get("identifier", "") for own in shared}
        faults = Faults()
        for resource in self._of_type("imsqti_item_", "imsqti_apipitem_", "imsqti_assessmentitem"):
            with faults.at():
                self.entries[self._path(resource)] = self._entry(resource)
        faults.raise_any()
        uses = Counter(entry.own for entry in self.entries.values())
        for entry in self.entries.values():  # Only the manifest's ids have to differ.
            entry.own = entry.own if uses[entry.own] == 1 else entry.resource
        for resource in self._of_type(
            "imsqti_test_", "imsqti_apiptest", "imsqti_section_", "imsqti_assessmentsection"
        ):
            self._read_test(self._path(resource))
        for resource in self._of_type("qtiusagedata", "imsqti_usagedata"):
            self._read_usage(self._path(resource))

    def table(self) -> Table:
        entries = list(self.entries.values())
        if not entries:
            raise InputError(f"{self.name}: the manifest lists no items")
        several = {key for entry in entries for key, own in entry.values.items() if len(own) > 1}
        cells = {"ID": [entry.id for entry in entries]}
        spelt: dict[str, str] = {}
        for row, entry in enumerate(entries):
            for key, own in entry.values.items():
                # Joined into one cell, several values would each escape a comparison.
                flags = key in several or key == "CATEGORY"
                for value in own:
                    name = column_key(f"{key} {value}") if flags else key
                    if flags and spelt.setdefault(name, value).casefold() != value.casefold():
                        name += "." + value.encode().hex().upper()
                    if name not in cells and len(cells) > _MOST_ATTRIBUTES:
                        raise InputError(
                            f"{self.name}: its metadata makes over {_MOST_ATTRIBUTES:,} attributes"
                        )
                    if name not in cells:
                        cells[name] = ["FALSE" if flags else "NA"] * len(entries)
                    cells[name][row] = "TRUE" if flags else value
        return table_of(
            f"{self.name} (items in the manifest's order)", cells, range(1, len(entries) + 1)
        )

    def _xml(self, path: str) -> Element:
        return parse(self._archive.read(path), f"{self.name}, {path}")

    def _of_type(self, *starts: str) -> list[Element]:
        return [r for r in self._resources.values() if r.get("type", "").lower().startswith(starts)]

    def _path(self, resource: Element) -> str:
        href = resource.get("href") or next(
            (f.get("href", "") for f in children(resource, "file")), ""
        )
        return member(MANIFEST, resource.get(_BASE, "") + href, f"{self.name}, {MANIFEST}")

    def _entry(self, resource: Element) -> Entry:
        item = self._xml(path := self._path(resource))
        entry = Entry(listed := resource.get("identifier", ""), item.get("identifier") or listed)
        entry.add("TITLE", item.get("title", ""))
        place = f"{self.name}, {path}"
        stimuli = {
            member(path, reference.get("href", ""), place)
            for reference in children(item, "assessmentstimulusref")
        }
        metadata = children(resource, "metadata")
        for dependency in children(resource, "dependency"):
            if (other := self._resources.get(dependency.get("identifierref", ""))) is None:
                continue
            if "stimulus" in other.get("type", ""):
                stimuli.add(self._path(other))
            elif other.get("type", "").startswith("resourcemetadata"):
                metadata.append(self._xml(self._path(other)))
        if len(stimuli) > 1:
            raise InputError(
                f"{place}: an item can have one shared stimulus, not {listing(sorted(stimuli))}"
            )
        for stimulus in stimuli:
            entry.add("STID", self._stimuli.get(stimulus, stimulus))
        for element in metadata:
            _describe(entry, element)
        return entry

    def _read_test(self, path: str) -> None:
        test, place = self._xml(path), f"{self.name}, {path}"
        for name in ("usagedataref", "qtiusagedataref"):
            for reference in within(test, name):
                self._read_usage(member(path, reference.get("href", ""), place))
        sections = list(within(test, "assessmentsection"))
        # Where a section selects among sections, no count within them is certain.
        flat = not any(
            children(s, "selection") and children(s, "assessmentsection") for s in sections
        )
        for section in sections:
            name, own, required = section.get("identifier", ""), [], []
            for reference in children(section, "assessmentitemref"):
                if (file := member(path, reference.get("href", ""), place)) not in self.entries:
                    # Some manifests list an item only among the test's files.
                    self.entries[file] = self._entry(Element("resource", href=quote(file)))
                own.append(entry := self.entries[file])
                entry.references.append(reference.get("identifier", entry.own))
                entry.add("SECTION", name)
                for token in reference.get("category", "").split():
                    entry.add("CATEGORY", token)
                if reference.get("required") in ("true", "1"):
                    required.append(entry)
            # An adaptive section's selection has children, and its count is a placeholder.
            if flat and own:
                for selection in children(section, "selection"):
                    if len(selection) == 0:
                        self._quotas.append((name, "Number", own, selection.get("select", "")))
                        if required:
                            self._quotas.append((f"{name} required", "Include", required, ""))

    def rules(self) -> list[list[str]]:
        """The rows of a rules table that the sections' selections amount to."""
        rows = []
        for name, kind, own, count in self._quotas:
            ids = ", ".join(json.dumps(entry.id, ensure_ascii=False) for entry in own)
            rows.append([name, kind, "Item", f"ID %in% c({ids})", count, count])
        return rows

    def _read_usage(self, path: str) -> None:
        if self._archive.read(path).strip():  # TAO writes empty ones.
            self.usage[path] = self._xml(path)


def _describe(entry: Entry, metadata: Element) -> None:
    for element in metadata.iter():
        name = local(element.tag)
        if name == "qtimetadata":
            for fact in element:
                entry.add(local(fact.tag), wording(fact))
        elif name == "taxonpath":
            source = next(map(wording, children(element, "source")), "")
            # A source may be an address, whose last part names it.
            source = source.rstrip("/").replace("#", "/").rpartition("/")[2] or "TAXON"
            source = f"TAXON {source}" if column_key(source) in ("ID", "STID", "") else source
            for level, taxon in enumerate(within(element, "taxon"), 1):
                value = next(map(wording, children(taxon, "entry") + children(taxon, "id")), "")
                entry.add(source if level == 1 else f"{source} {level}", value)
        elif name == "labelledguid":
            for own, column in (("label", "STANDARD"), ("guid", "STANDARD_GUID")):
                entry.add(column, next(map(wording, children(element, own)), ""))
        elif name in _LOM:
            entry.add(_LOM[name], wording(element))
