import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from project import STANDARDIZE
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils import estimator_checks

from zeromean import Preprocessor, ZeromeanError

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(200) < 0.1, np.nan, np.linspace(1, 20, 200) ** 2),
        "rooms": RANDOM.integers(1, 7, 200),
        "city": RANDOM.choice(["Oslo", "Rome", "Bern"], 200),
    }
)
Y = X["size"].fillna(100) + 30 * (X.city == "Oslo") + RANDOM.normal(0, 5, 200)


def twin(scaler):
    numbers = make_pipeline(SimpleImputer(), scaler)
    return make_pipeline(make_column_transformer((numbers, [0, 1]), (OneHotEncoder(), [2])), Ridge(20))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks():
    estimator_checks.check_estimator(Preprocessor())


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "get_feature_names_out_error",
    ],
)
def test_the_checks_that_it_keeps_for_its_own_estimators(check):
    getattr(estimator_checks, f"check_{check}")("Preprocessor", Preprocessor())


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, lambda table: table.to_numpy()])
def test_every_fold_is_fitted_anew(form):
    ours = cross_val_predict(make_pipeline(Preprocessor(), Ridge(20)), form(X), Y)
    assert_allclose(ours, cross_val_predict(twin(StandardScaler()), X, Y))


def test_a_search_reaches_a_stages_options():
    stages = ["impute", *STANDARDIZE, "encode"]
    model, grid = (
        make_pipeline(Preprocessor(stages), Ridge(20)),
        {"preprocessor__normalize__method": ["min-max", "z-score"]},
    )
    scores = GridSearchCV(model, grid).fit(X, Y).cv_results_["mean_test_score"]
    expected = [GridSearchCV(twin(scaler), {}).fit(X, Y).best_score_ for scaler in (MinMaxScaler(), StandardScaler())]
    assert_allclose(scores, expected)
    assert stages == ["impute", *STANDARDIZE, "encode"]


def test_the_names_of_options():
    step = Preprocessor([{"impute": {"columns": "size"}}, "impute", "fit-stats", {"encode": {"max-categories": 5}}])
    step = clone(step.set_params(impute_1__with="median", encode__min_count=2))
    params = step.get_params()
    assert (params["impute_1__with"], params["impute_2__with"], params["fit_stats__ddof"]) == ("median", "mean", 0)
    assert step.stages[-1] == {"encode": {"max-categories": 5, "min-count": 2}}
    for key, said in (("encod__as", "Did you mean 'encode'"), ("encode__mincount", "Did you mean 'min_count'")):
        with pytest.raises(ValueError, match=said):
            step.set_params(**{key: 1})


@pytest.mark.parametrize(
    "target", [Y, Y.median() < Y, pd.cut(Y, 3, labels=list("abc")).astype(str).to_numpy(), [*(Y > 90) * 1]]
)
def test_target_encoding_gives_new_rows_what_scikit_learn_does(target):
    step = Preprocessor([{"encode": {"as": "target", "smooth": 4}}]).fit(X[["city"]], target)
    assert_allclose(
        step.transform(X[["city"]]), TargetEncoder(smooth=4).fit(X[["city"]], target).transform(X[["city"]])
    )


@pytest.mark.parametrize("categories", [5, 1000])
def test_fit_transform_tells_no_row_its_own_target(categories):
    """The target is noise, so only a leak could predict it."""
    table, noise = (
        pd.DataFrame({"code": RANDOM.integers(categories, size=2000).astype(str)}),
        RANDOM.integers(2, size=2000),
    )
    step = Preprocessor([{"encode": {"as": "target", "smooth": 0}}])
    crossed = step.fit_transform(table, noise)
    assert abs(np.corrcoef(crossed[:, 0], noise)[0, 1]) < 0.1
    assert not np.allclose(crossed, step.transform(table))


def test_a_row_stage_narrows_the_fit_and_drops_no_row():
    step = Preprocessor([{"filter": {"keep": "rooms < 4"}}, *STANDARDIZE], load={"drop": ["size", "city"]})
    kept = X.rooms[X.rooms < 4]
    for result in (step.fit_transform(X), step.transform(X)):
        assert_allclose(result[:, 0], (X.rooms - kept.mean()) / kept.std(ddof=0))


def test_names_and_the_way_back():
    step = Preprocessor().set_output(transform="pandas")
    table = X.dropna()
    result = step.fit_transform(table, Y[table.index].rename("size"))
    assert list(result) == ["size", "rooms", "city=Bern", "city=Oslo", "city=Rome"] and result.index.equals(table.index)
    assert step.inverse_transform(result)[0].tolist() == pytest.approx(table.iloc[0].tolist())
    assert list(Preprocessor().fit(X.to_numpy()).get_feature_names_out(X.columns)) == list(result)


def test_no_feature_is_lost_or_made_from_the_target_in_silence():
    with pytest.raises(ZeromeanError, match="'city' holds no numbers"):
        Preprocessor(STANDARDIZE).fit(X)
    assert Preprocessor([{"derive": {"half": "y / 2"}}, "encode"]).fit_transform(X, Y.to_numpy()).shape == (200, 5)


@pytest.mark.parametrize("stage", [{"log1p": {"columns": "y"}}, {"derive": {"y": "y * 2"}}])
def test_a_stage_that_changes_the_target_is_refused(stage):
    with pytest.raises(ZeromeanError, match="TransformedTargetRegressor"):
        Preprocessor([stage, "impute", "encode"]).fit(X, Y.abs().to_numpy())
