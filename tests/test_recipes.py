"""The recipes in examples/ are those that `new` writes, and give valid tests."""

import pytest
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from tests.support import RECIPES, ROOT, delivered


@pytest.mark.parametrize("name", RECIPES)
def test_new_writes_the_example(name, tmp_path):
    assert CliRunner().invoke(app, ["new", str(tmp_path), "--recipe", name]).exit_code == 0
    example = ROOT / "examples" / name
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {name: (example / name).read_text() for name in written}
    assert len(written) == 4 and (example / "README.md").exists()


def test_an_unknown_recipe_is_refused(tmp_path):
    with pytest.raises(sc.InputError, match="did you mean 'licensure'"):
        sc.new(tmp_path, recipe="licencure")


@pytest.mark.usefixtures("undrawn_plots")
@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("state-assessment", ["Segments", "rules that lapse"]),
        ("licensure", ["Testing time"]),
        ("health-battery", ["Segments"]),
        ("multidimensional", ["Figures"]),
    ],
)
def test_a_recipe_gives_valid_tests_packed_or_not(name, headings, tmp_path):
    design = sc.Design.load(ROOT / "examples" / name / "design.toml")
    result = sc.simulate(design, 20, out=tmp_path / "out")
    assert result.figures["valid_tests"] == 1
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(f"{heading}</h2>" in page for heading in headings)
    sc.pack(design, tmp_path / "design.pack")
    packed = sc.Design.load(tmp_path / "design.pack")
    assert packed.fingerprint == design.fingerprint
    assert delivered(sc.simulate(packed, 20)) == delivered(sc.Simulation.load(tmp_path / "out"))
