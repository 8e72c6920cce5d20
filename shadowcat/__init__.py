"""Heavily constrained adaptive tests."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shadowcat.bank.bank import Bank as Bank
    from shadowcat.bank.generator import generate_bank as generate_bank
    from shadowcat.bank.measurement import item_information as item_information
    from shadowcat.bank.measurement import mdiff as mdiff
    from shadowcat.bank.measurement import mdisc as mdisc
    from shadowcat.bank.measurement import probabilities as probabilities
    from shadowcat.bank.measurement import test_information as test_information
    from shadowcat.blueprint.rules import AllOrNone as AllOrNone
    from shadowcat.blueprint.rules import Count as Count
    from shadowcat.blueprint.rules import Enemies as Enemies
    from shadowcat.blueprint.rules import Exclude as Exclude
    from shadowcat.blueprint.rules import Exposure as Exposure
    from shadowcat.blueprint.rules import Include as Include
    from shadowcat.blueprint.rules import Length as Length
    from shadowcat.blueprint.rules import Mean as Mean
    from shadowcat.blueprint.rules import Order as Order
    from shadowcat.blueprint.rules import PerPassage as PerPassage
    from shadowcat.blueprint.rules import Sum as Sum
    from shadowcat.design.check import Check as Check
    from shadowcat.design.check import audit as audit
    from shadowcat.design.check import check as check
    from shadowcat.design.design import Design as Design
    from shadowcat.design.importing import import_bank as import_bank
    from shadowcat.design.packing import pack as pack
    from shadowcat.errors import DesignWarning as DesignWarning
    from shadowcat.errors import InfeasibleError as InfeasibleError
    from shadowcat.errors import InputError as InputError
    from shadowcat.errors import LimitError as LimitError
    from shadowcat.errors import ShadowcatError as ShadowcatError
    from shadowcat.forms.assemble import assemble as assemble
    from shadowcat.forms.assemble import split as split
    from shadowcat.forms.results import Forms as Forms
    from shadowcat.live.engine import Engine as Engine
    from shadowcat.live.result import Result as Result
    from shadowcat.live.session import Session as Session
    from shadowcat.live.store import FileStore as FileStore
    from shadowcat.live.store import MemoryStore as MemoryStore
    from shadowcat.live.store import Store as Store
    from shadowcat.report.plots import Plots as Plots
    from shadowcat.simulation.curves import Tradeoff as Tradeoff
    from shadowcat.simulation.results import Simulation as Simulation
    from shadowcat.simulation.results import Study as Study
    from shadowcat.simulation.scoring import score as score
    from shadowcat.simulation.study import compare as compare
    from shadowcat.simulation.study import simulate as simulate
    from shadowcat.simulation.tradeoff import tradeoff as tradeoff
    from shadowcat.starter import new as new

# Loaded on first use, so that `shadowcat --help` does not wait for numba and pandas.
_MODULES = {
    "bank.bank": "Bank",
    "blueprint.rules": (
        "AllOrNone Count Enemies Exclude Exposure Include Length Mean Order PerPassage Sum"
    ),
    "design.check": "Check audit check",
    "design.design": "Design",
    "errors": "DesignWarning InfeasibleError InputError LimitError ShadowcatError",
    "design.importing": "import_bank",
    "design.packing": "pack",
    "starter": "new",
    "forms.assemble": "assemble split",
    "forms.results": "Forms",
    "live.engine": "Engine",
    "live.result": "Result",
    "live.session": "Session",
    "live.store": "FileStore MemoryStore Store",
    "bank.measurement": "item_information mdiff mdisc probabilities test_information",
    "report.plots": "Plots",
    "simulation.curves": "Tradeoff",
    "bank.generator": "generate_bank",
    "simulation.tradeoff": "tradeoff",
    "simulation.scoring": "score",
    "simulation.results": "Simulation Study",
    "simulation.study": "compare simulate",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("shadowcat")
        if name not in _HOMES:
            raise AttributeError(f"module 'shadowcat' has no attribute {name!r}")
        return getattr(import_module(f"shadowcat.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
