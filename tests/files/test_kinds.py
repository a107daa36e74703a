"""A column means the same from every file and library."""

import bz2
import gzip
import lzma
import zipfile
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from hypothesis import Phase, given, settings, strategies as st

import knockon as ko

SIZE = 200
LABELS = {1: "Own", 2: "Other", 3: "Other"}
OPTIONS = {
    "outcome": "y",
    "treatment": "treated",
    "covariates": ["price", "rooms", "insured", "town", "postcode", "tenure", "born", "month"],
    "unit": "id",
    "cluster": "school",
    "outcome_model": "linear",
    "treatment_model": "linear",
}
KINDS = {
    "as amounts": "price, rooms, insured",
    "as categories": "town (2 levels), postcode (4 levels), tenure (3 levels)",
    "as dates": "born, month",
}


def make_table(seed):
    """In the types that every format has. `tenure` holds codes, of which two share a label."""
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(random.permutation(SIZE) < 30)

    day, area, tenure = (random.permutation(SIZE) % count for count in (SIZE, 4, 3))
    treated = random.integers(0, 2, SIZE)
    return pd.DataFrame(
        {
            "id": 36_061_000_000.0 + random.permutation(SIZE),
            "school": np.arange(SIZE) // 5,
            "price": with_gaps(random.normal(20, 5, SIZE).round(2)),
            "rooms": with_gaps(random.integers(1, 6, SIZE)),
            "insured": random.random(SIZE) < 0.5,
            "town": with_gaps(random.choice(["Leeds", "York"], SIZE).astype(object)),
            "postcode": (10_001 + 7 * area).astype(str),
            "tenure": tenure + 1,
            "born": with_gaps(pd.Timestamp("1980") + pd.to_timedelta(20 * day, "D")),
            "month": pd.to_datetime([f"2024-{1 + m:02d}-01" for m in day % 12]),
            "treated": treated,
            "y": (treated + day / 50 + area % 2 + tenure % 2 + random.normal(size=SIZE)).round(4),
        }
    )


def in_words(table):
    return table.assign(tenure=table["tenure"].map({1: "Own", 2: "Rent", 3: "Lodge"}))


def in_objects(table):
    """As a database's driver gives it."""
    return in_words(table).assign(
        id=[Decimal(int(number)) for number in table["id"]],
        price=[None if pd.isna(v) else Decimal(f"{v:.2f}") for v in table["price"]],
        born=[None if pd.isna(day) else day.date() for day in table["born"]],
    )


def with_nan_beside_null(table):
    arrow = pa.Table.from_pandas(in_objects(table), preserve_index=False)
    rooms = [None if pd.isna(v) and i % 2 else v for i, v in enumerate(table["rooms"])]
    return arrow.drop_columns("rooms").append_column("rooms", pa.array(rooms))


FRAMES = {
    "objects": in_objects,
    "periods": lambda table: in_words(table).assign(month=table["month"].dt.to_period("M")),
    "categories": lambda table: table.astype(dict.fromkeys(["tenure", "town"], "category")),
    "nullable": lambda table: in_words(table).convert_dtypes(),
    "text dates": lambda table: in_words(table).assign(born=table["born"].dt.strftime("%d %b %Y")),
    "arrow": with_nan_beside_null,
    "arrow in pandas": lambda t: with_nan_beside_null(t).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(with_nan_beside_null(table)),
    "lazy polars": lambda table: pl.from_pandas(in_words(table)).lazy(),
}


def write_packed(opener, table, path):
    with opener(path, "wt") as file:
        in_words(table).to_csv(file, index=False)


def write_zip(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("survey/table.csv", in_words(table).to_csv(index=False))


def numeric(table):
    return table.astype({"insured": float, "tenure": float}).fillna({"town": ""})


def write_r(write, table, path):
    """rdata writes no dates, so these are text."""
    dates = {name: table[name].dt.strftime("%Y-%m-%d") for name in ("born", "month")}
    text = dict.fromkeys(["town", "postcode", *dates], "string[python]")
    frame = table.assign(**dates, tenure=in_words(table)["tenure"].astype("category")).astype(text)
    write(path, {"survey": frame} if write is rdata.write_rda else frame)


WRITERS = {
    "a.csv": lambda table, path: in_words(table).to_csv(path, index=False),
    "b.csv": lambda table, path: in_words(table).to_csv(path, sep=";", decimal=","),
    "a.csv.gz": partial(write_packed, gzip.open),
    "a.csv.bz2": partial(write_packed, bz2.open),
    "a.csv.xz": partial(write_packed, lzma.open),
    "a.csv.zip": write_zip,
    "a.xlsx": lambda table, path: in_words(table).to_excel(path, index=False),
    "a.parquet": lambda table, path: in_objects(table).to_parquet(path),
    "parts": lambda table, path: in_words(table).to_parquet(path, partition_cols=["tenure"]),
    "a.dta": lambda table, path: numeric(table).to_stata(
        path, convert_dates={"born": "td", "month": "tm"}, value_labels={"tenure": LABELS}
    ),
    "a.sav": lambda table, path: pyreadstat.write_sav(
        numeric(table), str(path), variable_value_labels={"tenure": LABELS}
    ),
    "a.xpt": lambda table, path: pyreadstat.write_xport(in_words(numeric(table)), str(path)),
    "a.rds": partial(write_r, rdata.write_rds),
    "a.rda": partial(write_r, rdata.write_rda),
}


def read_back(table, path):
    WRITERS[path.name](table, path)
    # Only a text file cannot say that its digits are text.
    return ko.read_table(path, text_columns=["postcode"] if ".csv" in path.name else [])


@pytest.mark.filterwarnings("ignore:.*digits stored as text")
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_every_source_gives_the_same_estimate(tmp_path_factory, seed):
    table, folder = make_table(seed), tmp_path_factory.mktemp("sources")
    days = {name: (table[name] - pd.Timestamp("1970")).dt.days for name in ("born", "month")}
    beyond_doubt = in_words(table).assign(postcode="P" + table["postcode"], **days)
    expected = ko.aipw(beyond_doubt, **OPTIONS)
    sources = {name: convert(table) for name, convert in FRAMES.items()}
    sources |= {name: read_back(table, folder / name) for name in WRITERS}
    for name, source in sources.items():
        fit = ko.aipw(source, **OPTIONS)
        assert fit.estimate == pytest.approx(expected.estimate, rel=1e-7), name
        assert fit.std_error == pytest.approx(expected.std_error, rel=1e-7), name
        assert {heading: fit.facts[heading] for heading in KINDS} == KINDS, name
        assert fit.sample.ids.sort_values().equals(expected.sample.ids.sort_values()), name


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{v / 7:.2f}" for v in range(10, 210)], "could be amounts or codes"),
        ([*map(str, range(1, 200)), "about 5"], "mixes numbers with 'about 5'"),
        (["01/02/2024", "03/04/2024"] * 100, "1 February 2024"),
    ],
)
def test_a_covariate_in_doubt_is_asked_about(values, message):
    with pytest.raises(ko.DataError, match=message):
        ko.aipw(make_table(0).assign(town=values), **OPTIONS)


def test_nan_in_arrow_is_not_a_cluster():
    table = pa.Table.from_pandas(make_table(0).drop(columns="school"))
    schools = pa.array(np.where(np.arange(SIZE) < 30, np.nan, np.arange(SIZE) % 40))
    frame = table.append_column("school", schools).to_pandas(types_mapper=pd.ArrowDtype)
    with pytest.raises(ko.DataError, match="empty in 30 of 200 rows"):
        ko.aipw(frame, **OPTIONS)


def test_a_few_numbers_are_called_a_dose():
    table = make_table(0)
    fit = ko.partial_linear(table, **OPTIONS | {"treatment": "tenure", "covariates": ["price"]})
    assert "dose tenure (1, 2, 3)" in fit.finding
    assert "ATE" not in fit.finding


def test_a_new_table_must_mean_what_the_fitted_one_did(tmp_path):
    table, roles = make_table(0), {"outcome": "y", "treatment": "treated"}
    ko.causal_forest(table, **roles, covariates=["born", "town"], trees=40).save(tmp_path / "a.npz")
    forest = ko.load_forest(tmp_path / "a.npz")
    in_text = table.assign(born=table["born"].dt.strftime("%d %B %Y"))
    pd.testing.assert_frame_equal(forest.predict(in_text), forest.predict(forest.sample.frame))
    with pytest.raises(ko.DataError, match="fitted as dates"):
        forest.predict(table.assign(born=45_292))
    with pytest.warns(ko.FileWarning, match="count as missing: 'york'"):
        forest.predict(table.assign(town="york"))
