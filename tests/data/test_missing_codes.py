"""Codes for "no answer" are missing cells, and real values that look like them are not."""

import numpy as np
import pandas as pd
import pytest

import bnp_models as bnp
from bnp_models._pymc.builder import descriptions
from bnp_models.data.new_rows import RULED_OUT, table_like
from bnp_models.data.table import as_table

N = 400
RNG = np.random.default_rng(0)
COLUMNS = {
    "yes or no": RNG.integers(1, 3, N),
    "rating": RNG.integers(1, 6, N),
    "seven steps": RNG.integers(1, 8, N),
    "count": RNG.poisson(2, N),
    "age": RNG.integers(18, 81, N),
    "income": RNG.lognormal(10.5, 0.5, N).round(),
    "amount": RNG.lognormal(3, 1, N).round(2),
    "temperature": RNG.normal(5, 8, N).round(1),
    "price": np.resize([0.89, 0.99, 1.39, 1.49], N),
}


def coded(name, codes, share):
    x = COLUMNS[name].astype(float)
    x[: round(share * N)] = np.resize(codes, round(share * N))
    return x


def cells_of(model):
    return model.rvs_to_values[model["y"]].data


@pytest.mark.parametrize("share", [0.01, 0.07, 0.3, 0.6])
@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("yes or no", [9]),
        ("rating", [99]),
        ("rating", [9]),
        ("rating", [-1]),
        ("rating", [97, 98, 99]),
        ("rating", [-9, 99]),
        ("seven steps", [9]),
        ("count", [99, 999]),
        ("count", [-9, -8]),
        ("age", [-99]),
        ("age", [-1]),
        ("age", [999]),
        ("age", [888, 999]),
        ("income", [9999999]),
        ("income", [-1]),
        ("amount", [-200]),
        ("price", [99]),
        ("temperature", [-99.9]),
        ("temperature", [999.9]),
    ],
)
def test_a_code_is_missing_however_often_it_occurs(name, codes, share):
    with pytest.warns(bnp.DataWarning, match=f"Read as missing: .*{codes[0]}.* in 'x0'"):
        table = as_table(coded(name, codes, share))
    np.testing.assert_array_equal(table.values, as_table(coded(name, [np.nan], share)).values)


@pytest.mark.parametrize("dtype", ["float32", "Float64", str, object])
def test_the_dtype_makes_no_difference(dtype):
    cells = pd.Series(coded("temperature", [-99.9], 0.1)).astype(dtype)
    for missing in (None, -99.9, ["-99.9"]):
        assert bnp.column_types(cells, missing=missing)["missing"].item() == 40


@pytest.mark.parametrize(
    "x",
    [
        np.r_[RNG.integers(60, 99, N), [99] * 9],
        np.r_[RNG.integers(18, 93, N), 99],
        RNG.normal(85, 9, N).round().clip(0, 99),  # Ages of 99 or more.
        np.r_[RNG.poisson(2, N).clip(0, 6), 9],
        RNG.integers(1, 10, N),
        RNG.integers(-1, 2, N),
        RNG.normal(12, 5, N).round().clip(-1),
        RNG.choice([-2, -1, 1, 2], N),
        RNG.choice([-1, 1], N),
        RNG.choice([1, 3, 9], N),
        RNG.choice([1, 2, 3, 7, 8, 9], N),
        RNG.choice([19, 29, 39, 99], N),
        RNG.normal(RNG.choice([-6, 6], N)).round(),
        RNG.normal(RNG.choice([20, 98], N)).round(),
        pd.Categorical(coded("rating", [99], 0.1)),
    ],
)
def test_real_values_are_kept(x):
    assert bnp.column_types({"x": x})["missing"].item() == 0


def test_named_codes_replace_the_guess():
    frame = pd.DataFrame({"a": coded("rating", [99], 0.1), "b": coded("count", [99], 0.2)})
    frame["job"] = np.resize(["fixed", "freelance", "refused", "99"], N)

    def counts(missing):
        return bnp.column_types(frame, missing=missing)["missing"].tolist()

    assert counts(None) == [40, 80, 0]
    assert counts([]) == [0, 0, 0]
    assert counts([99, "refused"]) == [40, 80, 200]
    assert counts({"a": [], "job": "refused"}) == [0, 80, 100]
    with pytest.raises(ValueError, match="missing names 'c'"):
        counts({"c": 9})
    with pytest.raises(TypeError, match="missing must be"):
        counts(True)


@pytest.mark.parametrize(
    "make",
    [
        bnp.dp_mixture,
        bnp.mfm_mixture,
        lambda x, **options: bnp.hdp_mixture(x, np.arange(N) % 2, **options),
        bnp.sparse_crp_views,
        bnp.ibp_linear_gaussian,
        bnp.sparse_crp_product,
    ],
)
def test_every_model_of_a_table_takes_codes(make):
    x = np.c_[coded("rating", [99], 0.1), coded("seven steps", [0], 0.2)]
    with pytest.warns(bnp.DataWarning, match="Read as missing: 99 in 'x0'"):
        assert np.isnan(cells_of(make(x))).sum(0).tolist() == [40, 0]
    assert np.isnan(cells_of(make(x, missing=[0, 99]))).sum(0).tolist() == [40, 80]


def test_a_covariate_or_a_group_with_a_code_is_refused():
    frame = pd.DataFrame(RNG.normal(size=(N, 2))).assign(age=coded("age", [-99], 0.1))
    with pytest.raises(ValueError, match=r"'age' is missing in 40 of 400 .* -99"):
        bnp.ibp_linear_gaussian(frame, covariates="age")
    bnp.ibp_linear_gaussian(frame, covariates="age", missing={"age": []})
    with pytest.raises(ValueError, match="group is missing in 40"):
        bnp.hdp_mixture(frame, "age", missing={"age": -99})


def test_new_rows_are_read_with_the_saved_codes():
    frame = pd.DataFrame({"a": coded("rating", [99], 0.1), "b": np.flip(COLUMNS["rating"])})
    with pytest.warns(bnp.DataWarning, match="99 in 'a'. "):
        (spec,) = descriptions(bnp.dp_mixture(frame.assign(age=COLUMNS["age"])))
    new = table_like(pd.DataFrame({"a": [99, 2], "b": [99, 3], "age": [99, 30]}), spec.columns)
    np.testing.assert_array_equal(new.values, [[np.nan, RULED_OUT, 99], [2, 3, 30]])


def test_a_code_in_single_precision_is_the_one_that_was_typed():
    with pytest.warns(bnp.DataWarning, match="999.9 in 'a'"):
        table = as_table({"a": coded("temperature", [999.9], 0.1).astype("float32")})
    assert np.isnan(table_like(pd.DataFrame({"a": [999.9]}), table.columns).values).all()


@pytest.mark.parametrize(
    ("name", "codes"),
    [("yes or no", [8, 9]), ("rating", [-7, -8, -9]), ("age", [-1, -2, -3, -4, -5])],
)
def test_a_set_of_codes_is_found_in_a_third_of_the_cells(name, codes):
    assert bnp.column_types({"q": coded(name, codes, 0.3)})["missing"].item() == 0.3 * N
