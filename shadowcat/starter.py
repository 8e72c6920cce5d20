"""``new``: a small design to start from."""

from pathlib import Path

from shadowcat.bank.exports import attribute_frame
from shadowcat.bank.generator import generate_bank
from shadowcat.formats.writing import csv_text, publish_files

_DESIGN = """\
# Paths are relative to this file. The items here are generated: replace them with your own.

[bank]
items = "items.csv"            # a1 is the slope, d the intercept, and g guessing, as in R's mirt
attributes = "attributes.csv"  # joined by id; rules can use any of its columns
# layout = "abc"               # for another program's parameters
# D = 1.7                      # its metric, if the layout does not fix it
# enemies = "ENEMIES"          # a column that lists each item's enemies

[blueprint]
rules = "rules.csv"            # a row for each rule; a blank bound is no bound

[selection]
method = "shadow"              # or wdm, mpi, wpm, proportional, unconstrained

[stop]
max_se = 0.3                   # ends a test early, once it meets every rule

[exposure]
# max_rate = 0.3               # the largest share of examinees who may see an item

[reporting]
slope = 10                     # scale scores, from ability
intercept = 50
"""

_RULES = '''\
CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB,ONOFF,NOTE
length,Number,Item,,12,20,,A blank condition counts the whole test
topics,Number,Item,TOPIC,20%,30%,,A bare column bounds each of its values
deep,Number,Item,"DEPTH == 3 & FORMAT != ""match""",2,,,Conditions are written as in R
time,Sum,Item,SECONDS,,1400,,
families,Number,Item,FAMILY,0,1,,At most one item of each family
clue,Enemy,Item,"ID %in% c(""I001"", ""I002"")",,,,Never together
'''


def new(folder: str | Path) -> Path:
    """Write a small, commented design with a generated bank, to start from.

    Parameters
    ----------
    folder
        Where to write design.toml, rules.csv, items.csv and attributes.csv.

    Returns
    -------
    Path
        The design file.

    Raises
    ------
    InputError
        If one of those files exists already, with other content.
    """
    bank = generate_bank(200, enemies=0.15)
    files = {
        "design.toml": _DESIGN,
        "rules.csv": _RULES,
        "items.csv": csv_text(bank.to_frame().round(3)),
        "attributes.csv": csv_text(attribute_frame(bank.attributes, bank.origin.parameters)),
    }
    publish_files(Path(folder), files, [], overwrite=None)
    return Path(folder, "design.toml")
