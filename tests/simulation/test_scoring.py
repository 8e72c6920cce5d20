import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from tests.support import EXAMPLE, SHARED, needs_shared, shared_design, small_bank

DESIGN = sc.Design(small_bank(a1=[1.5, 1.5], d=[0, 0]), [sc.Length(2)])


@needs_shared
@pytest.mark.parametrize(
    ("bank", "method", "estimates", "errors"),
    [
        *(("bayes", method, 0.002, 0.002) for method in ("mle", "wle", "map", "eap")),
        ("naep", "map", 0.002, 0.06),
        ("naep", "eap", 0.01, 0.01),
    ],
)
def test_scores_match_catr_and_mirt(bank, method, estimates, errors):
    design = sc.Design.load(shared_design(bank), {"estimation.final": method})
    ours = sc.score(design, SHARED / "reference" / f"{bank}_responses.csv")
    theirs = pd.read_csv(SHARED / "reference" / f"{bank}_scores.csv").query("method == @method")
    for kind, tolerance in (("estimate_", estimates), ("se_", errors)):
        np.testing.assert_allclose(ours.filter(like=kind), theirs.filter(like=kind), atol=tolerance)


def test_scoring_a_simulations_file_gives_its_estimates(tmp_path):
    design = sc.Design.load(EXAMPLE)
    result = sc.simulate(design, 5, out=tmp_path)
    found = sc.score(design, tmp_path / "responses.csv", out=tmp_path / "scores.csv")
    pd.testing.assert_frame_equal(found, result.examinees[found.columns])
    assert pd.read_csv(tmp_path / "scores.csv").columns.tolist() == found.columns.tolist()
    with pytest.raises(sc.InputError, match="is an input"):
        sc.score(design, tmp_path / "responses.csv", out=tmp_path / "responses.csv")


def test_scores_go_through_a_link_and_never_over_another_file(tmp_path):
    responses = pd.DataFrame({"examinee": ["a"], "item": "I0", "score": 1})
    (tmp_path / "link.csv").symlink_to(target := tmp_path / "target.csv")
    target.write_text("notes")
    with pytest.raises(sc.InputError, match="holds something else"):
        sc.score(DESIGN, responses, out=target)
    sc.score(DESIGN, responses, out=tmp_path / "link.csv", overwrite=True)
    assert target.read_text().startswith("examinee,estimate_1,se_1,complete\na,0.530")
    with pytest.raises(sc.InputError, match="no column prior_1"):
        sc.score(DESIGN, responses, examinees=pd.DataFrame({"examinee": ["a"], "mean": 1}))


def test_each_examinee_is_scored_with_their_own_prior():
    responses = pd.DataFrame({"examinee": ["a", "b"], "item": "I0", "score": 1})
    people = pd.DataFrame({"examinee": ["b", "a"], "prior_1": [1, None], "prior_sd_1": [0.5, None]})
    personal = DESIGN.varied({"estimation.final_prior": "personal"})
    found = sc.score(personal, responses, examinees=people)["estimate_1"]
    other = sc.score(DESIGN.varied({"prior": {"mean": 1, "covariance": 0.25}}), responses)[
        "estimate_1"
    ]
    np.testing.assert_allclose(found, [0.530183, other[1]], atol=1e-6)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,2,I1,2", "the score is '2', but item I1 takes whole scores from 0 to 1"),
        ("a,2,I1,0.5", "the score is '0.5'"),
        ("a,2,I1,", "the score is ''"),
        ("a,2,I9,1", "the bank has no item 'I9'"),
        ("a,2,I0,1", "examinee 'a' has answered 'I0' already"),
        (",2,I1,1", "the examinee is blank"),
    ],
)
def test_a_wrong_response_is_refused_with_its_row(tmp_path, row, message):
    (tmp_path / "r.csv").write_text(f"examinee,position,item,score\na,1,I0,1\n{row}\n")
    with pytest.raises(sc.InputError, match=f"r.csv, row 3: {message}"):
        sc.score(DESIGN, tmp_path / "r.csv", out=tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()
