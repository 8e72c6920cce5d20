"""docs/api.md is written from the code. To renew it: python -m tests.test_api"""

import inspect
import re

import shadowcat as sc
from shadowcat.blueprint.base import Rule
from tests.support import ROOT

PAGE = ROOT / "docs" / "api.md"
INTERNAL = {"Bank.items_of", "Bank.places", "Design.from_parts", "Engine.withdrawn"}


def short(kind):
    text = kind if isinstance(kind, str) else inspect.formatannotation(kind)
    return re.sub(r"(\w+\.)+", "", re.sub(r"Floats|(numpy\.ndarray|NDArray).*", "array", text))


def entry(name, thing):
    call = ""
    if callable(thing) and not (isinstance(thing, type) and issubclass(thing, Exception)):
        found = inspect.signature(thing).parameters.values()
        plain = [
            p.replace(annotation=p.empty) for p in found if p.name not in ("self", "cls", "origin")
        ]
        call = str(inspect.Signature(plain))
        if not isinstance(thing, type) and (kind := thing.__annotations__.get("return")):
            call += "" if kind == "None" else f" -> {short(kind)}"
    text = re.sub(r"\s+", " ", thing.__doc__ or "").replace("``", "`")
    return f"- `{name}{call}` {'' if text.startswith(name + '(') else text}".rstrip()


def reference():
    lines = ["# API reference", "", "Every name in `shadowcat`. All are typed."]
    for name in sc.__all__:
        thing = getattr(sc, name)
        lines += ["", f"## {name}", "", entry(name, thing)]
        if name in (
            "Check",
            "Session",
            "Simulation",
            "Study",
            "Result",
            "Store",
            "Bank",
            "Forms",
            "Plots",
            "Tradeoff",
        ):
            lines[-1] = re.sub(r"\(.*?\)`", "`", lines[-1], count=1)  # Users do not build these.
            fields = [key for key in getattr(thing, "__dataclass_fields__", ()) if name != "Bank"]
            lines[-1] += f" Fields: `{'`, `'.join(fields)}`." if fields else ""
        for key, member in vars(thing).items() if isinstance(thing, type) else ():
            member = getattr(member, "__func__", member)
            public = not key.startswith("_") and f"{name}.{key}" not in INTERNAL
            routine = type(member).__name__.endswith(("function", "property"))
            if public and routine and member.__doc__ and not issubclass(thing, Rule):
                lines.append(entry(f"{name}.{key}", member))
    return "\n".join(lines) + "\n"


def test_the_reference_is_current():
    assert PAGE.read_text() == reference()


if __name__ == "__main__":
    PAGE.write_text(reference())
