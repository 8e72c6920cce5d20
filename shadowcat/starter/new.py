"""``new``: a design to start from."""

from importlib.resources import files
from pathlib import Path

from shadowcat.errors import require_known
from shadowcat.formats.writing import csv_text, publish_files
from shadowcat.starter.banks import BANKS


def new(folder: str | Path, *, recipe: str = "basic") -> Path:
    """Write a small, commented design with a generated bank, to start from.

    Parameters
    ----------
    folder
        Where to write design.toml, rules.csv, items.csv and attributes.csv.
    recipe
        The kind of test: ``"basic"``, ``"state-assessment"``, ``"licensure"``,
        ``"health-battery"`` or ``"multidimensional"``.

    Returns
    -------
    Path
        The design file.

    Raises
    ------
    InputError
        If there is no such recipe, or one of those files exists already with other content.
    """
    require_known("recipe", name := str(recipe).strip().lower(), BANKS)
    items, attributes = BANKS[name]()
    stated = files("shadowcat.starter") / name
    texts = {own: (stated / own).read_text("utf-8") for own in ("design.toml", "rules.csv")}
    texts |= {"items.csv": csv_text(items.round(3)), "attributes.csv": csv_text(attributes)}
    publish_files(Path(folder), texts, [], overwrite=None)
    return Path(folder, "design.toml")
