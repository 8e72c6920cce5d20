"""A package's items: their ids, metadata and shared stimuli."""

from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote
from xml.etree.ElementTree import Element

from shadowcat.attributes import column_key
from shadowcat.errors import Faults, InputError, listing
from shadowcat.formats.files import Archive
from shadowcat.formats.qti.documents import children, local, member, parse, text_of, within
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
    """An item has up to three identifiers, and usage data may name it by any."""

    resource: str
    own: str
    references: list[str] = field(default_factory=list)
    values: dict[str, list[str]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """That of the test's reference, which is what a delivery system sends."""
        return self.references[0] if len(set(self.references)) == 1 else self.own

    def add(self, name: str, value: str) -> None:
        if value and value not in (listed := self.values.setdefault(column_key(name), [])):
            listed.append(value)


class Package:
    def __init__(self, archive: Archive) -> None:
        self._archive, self.name = archive, archive.name
        resources = list(within(self._xml(MANIFEST), "resource"))
        self._resources = {resource.get("identifier", ""): resource for resource in resources}
        self.entries: dict[str, Entry] = {}  # By file.
        self.rules: list[list[str]] = []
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
        keys = list(dict.fromkeys(key for entry in entries for key in entry.values))
        if len(keys) > _MOST_ATTRIBUTES:
            raise InputError(
                f"{self.name}: its metadata makes over {_MOST_ATTRIBUTES:,} attributes"
            )
        cells = {"ID": [entry.id for entry in entries]}
        for key in keys:
            absent = ["FALSE" if key.startswith("CATEGORY.") else "NA"]
            cells[key] = ["|".join(entry.values.get(key, absent)) for entry in entries]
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
        entry = Entry(
            resource.get("identifier", ""), item.get("identifier") or resource.get("identifier", "")
        )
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
        for section in within(test, "assessmentsection"):
            name, references = section.get("identifier", ""), children(section, "assessmentitemref")
            selection = next(iter(children(section, "selection")), None)
            for reference in references:
                if (file := member(path, reference.get("href", ""), place)) not in self.entries:
                    # Some manifests list an item only among the test's files.
                    self.entries[file] = self._entry(Element("resource", href=quote(file)))
                entry = self.entries[file]
                entry.references.append(id_ := reference.get("identifier", entry.own))
                entry.add("SECTION", name)
                for token in reference.get("category", "").split():
                    entry.add(f"CATEGORY {token}", "TRUE")
                if selection is not None and reference.get("required") in ("true", "1"):
                    self.rules.append(
                        [f"{id_} required", "Include", "Item", f'ID == "{id_}"', "", ""]
                    )
            # An adaptive section's count is a placeholder, and a nested one's counts sections.
            if (
                selection is not None
                and len(selection) == 0
                and references
                and not children(section, "assessmentsection")
            ):
                count = selection.get("select", "")
                self.rules.append([name, "Number", "Item", f'SECTION == "{name}"', count, count])

    def _read_usage(self, path: str) -> None:
        if self._archive.read(path).strip():  # TAO writes empty ones.
            self.usage[path] = self._xml(path)


def _describe(entry: Entry, metadata: Element) -> None:
    for element in metadata.iter():
        name = local(element.tag)
        if name == "qtimetadata":
            for fact in element:
                entry.add(local(fact.tag), text_of(fact))
        elif name == "taxonpath":
            source = next(map(text_of, children(element, "source")), "")
            # A source may be an address, whose last part names it.
            source = source.rstrip("/").replace("#", "/").rpartition("/")[2] or "TAXON"
            source = f"TAXON {source}" if column_key(source) in ("ID", "STID", "") else source
            for level, taxon in enumerate(within(element, "taxon"), 1):
                value = next(map(text_of, children(taxon, "entry") + children(taxon, "id")), "")
                entry.add(source if level == 1 else f"{source} {level}", value)
        elif name == "labelledguid":
            for own, column in (("label", "STANDARD"), ("guid", "STANDARD_GUID")):
                entry.add(column, next(map(text_of, children(element, own)), ""))
        elif name in _LOM:
            entry.add(_LOM[name], text_of(element))
