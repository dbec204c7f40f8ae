import gzip
import hashlib
import io
import json
import re
import socket
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets

from pbayes import InputError, read_table
from pbayes.experiments.papers.datasets import SOURCES, load

#: OpenML's own answers for a few data sets, as recorded for scikit-learn's tests.
RECORDED = Path(sklearn.datasets.__file__).parent / "tests/data/openml"


@pytest.fixture
def openml(monkeypatch):
    """Stand in for OpenML, with answers by the end of their address. Lists the requests."""
    requests = []

    def serve(answers):
        def urlopen(request):
            requests.append(request.full_url)
            [body] = [body for end, body in answers.items() if request.full_url.endswith(end)]
            response = io.BytesIO(body if isinstance(body, bytes) else json.dumps(body).encode())
            response.info = dict
            return response

        monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
        return requests

    return serve


def answers_for(name, data_dir, flags_row_names=True):
    arff, number = (data_dir / f"{name}.arff").read_bytes(), SOURCES[name].openml_id
    arff = arff.replace(b"INTEGER [0,9]", b"numeric")  # as in OpenML's recorded copy of zoo
    table = read_table(io.BytesIO(arff))
    features = [
        {
            "name": column,
            "data_type": "nominal" if table[column].dtype == "category" else "numeric",
            "is_target": json.dumps(column == table.columns[-1]),
            "is_ignore": json.dumps(flags_row_names and column in ("animal", "Instance_name")),
            "is_row_identifier": "false",
        }
        for column in table
    ]
    description = {"status": "active", "format": "ARFF", "description": ""} | {
        "url": f"https://openml.invalid/data/{name}.arff",
        "md5_checksum": hashlib.md5(arff).hexdigest(),
    }
    return {
        f"/data/{number}": {"data_set_description": description},
        f"/features/{number}": {"data_features": {"feature": features}},
        f"/qualities/{number}": {},
        ".arff": arff,
    }


def assert_as_the_file(name, data_dir):
    served, read = (load([name], folder, print)[name] for folder in (None, data_dir))
    pd.testing.assert_frame_equal(served.X, read.X, check_exact=True)
    np.testing.assert_array_equal(served.y, read.y)


@pytest.mark.parametrize("name", SOURCES)
def test_a_download_is_the_same_table_as_the_file(name, data_dir, openml):
    openml(answers_for(name, data_dir, flags_row_names=name == "zoo"))
    assert_as_the_file(name, data_dir)


@pytest.mark.parametrize("name", ["kr-vs-kp", "zoo"])
def test_openmls_recorded_answers_give_the_same_table(name, data_dir, openml):
    number = SOURCES[name].openml_id
    if not (folder := RECORDED / f"id_{number}").is_dir():
        pytest.skip("this scikit-learn was installed without its test data")
    files = {"/data/": "api-v1-jd-*", "/features/": "api-v1-jdf-*", "/qualities/": "api-v1-jdq-*"}
    files = {f"{end}{number}": pattern for end, pattern in files.items()} | {".arff": "data-*"}
    openml({end: gzip.decompress(next(folder.glob(f)).read_bytes()) for end, f in files.items()})
    assert_as_the_file(name, data_dir)


def test_a_second_load_makes_no_request(data_dir, openml):
    requests = openml(answers_for("vote", data_dir))
    load(["vote"], None, print)
    assert len(requests) == 4
    assert_as_the_file("vote", data_dir)
    assert len(requests) == 4


def test_the_table_is_the_files_own(data_dir):
    zoo, cleveland = load(["zoo", "cleveland"], data_dir, print).values()
    assert zoo.X.iloc[0, :3].to_dict() == {"hair": "true", "feathers": "false", "eggs": "false"}
    assert np.bincount(cleveland.y).tolist() == [164, 55, 36, 35, 13]
    assert cleveland.X.isna().sum()[lambda n: n > 0].to_dict() == {"ca": 4, "thal": 2}


def test_without_a_network_the_message_says_what_to_do():
    with pytest.raises(InputError, match="Name or service not known") as error:
        load(["vote", "zoo"], None, print)
    for part in ("vote.arff (OpenML id 56)", "zoo.arff (OpenML id 62)", "--data-dir"):
        assert part in str(error.value)


@pytest.mark.parametrize("fault", [{".arff": b"cut sho"}, {"/data/56": b"<html>Log in"}])
def test_a_spoiled_answer_is_refused_and_a_later_good_one_is_taken(fault, data_dir, openml):
    answers = answers_for("vote", data_dir)
    openml(answers | fault)
    with pytest.raises(InputError, match="Could not get vote from OpenML"):
        load(["vote"], None, print)
    pytest.importorskip("sklearn", "1.9.1")  # earlier ones keep the spoiled answer in their cache
    openml(answers)
    assert_as_the_file("vote", data_dir)


def test_a_server_error_is_named(monkeypatch):
    def fail(request):
        raise HTTPError(request.full_url, 503, "Service Unavailable", None, io.BytesIO())

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", fail)
    with pytest.raises(InputError, match="Service Unavailable"):
        load(["vote"], None, print)


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setattr("pbayes.experiments.papers.datasets._SECONDS_OF_SILENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:

        def ask(request):
            with socket.create_connection(silent.getsockname()) as connection:
                connection.recv(1)

        monkeypatch.setattr("sklearn.datasets._openml.urlopen", ask)
        with pytest.raises(InputError, match="Could not get vote from OpenML: timed out"):
            load(["vote"], None, print)
    assert socket.getdefaulttimeout() is None


def test_absent_files_are_all_named(tmp_path):
    with pytest.raises(InputError, match=r"no vote\.arff .*, zoo\.arff"):
        load(["vote", "zoo"], tmp_path, print)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"\naardvark,t.*", "", "100 rows and 17 columns, where 101 and 17"),
        (r"hair \{.*", "hair string", "'hair' is neither numeric nor nominal"),
        (r"(\naardvark,t.*)mammal", r"\1?", "one of several classes"),
    ],
)
def test_a_changed_file_is_refused(old, new, message, data_dir, tmp_path):
    (tmp_path / "zoo.arff").write_text(re.sub(old, new, (data_dir / "zoo.arff").read_text()))
    with pytest.raises(InputError, match=message):
        load(["zoo"], tmp_path, print)
