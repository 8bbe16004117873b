import pytest

from tests.support import TICKETS, invoke
from textcnn_model import Classifier, TextCNNError

URL = "ftp://user:secret@host/x.parquet"


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", TICKETS, "--model", "MODEL", "--out", URL],
        ["score", URL, "--model", "MODEL", "--out", "x.csv"],
        ["export", "MODEL", "--out", URL],
        ["train", TICKETS, "--out", URL],
        ["train", URL, "--out", "model"],
        ["evaluate", "MODEL", TICKETS, "--report", "gs://bucket/report.html"],
        ["predict", "https://example.com/model", "text"],
        ["serve", URL],
        ["train", TICKETS, "--out", "hf://owner/name"],
    ],
)
def test_a_url_is_never_a_local_path(arguments, bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*(bundle if each == "MODEL" else each for each in arguments))
    assert result.exit_code != 0
    assert "addresses cannot be used here" in result.output
    assert "secret" not in result.output
    assert not list(tmp_path.iterdir())


def test_a_classifier_refuses_a_url():
    with pytest.raises(TextCNNError, match="ftp:// addresses"):
        Classifier.load(URL)


@pytest.mark.parametrize(
    "address", ["s3://user:secret@bucket/model", "gs://bucket/model?key=secret", "hf://secret@a/b"]
)
def test_an_address_with_a_secret_is_refused_and_not_repeated(address):
    for result in (invoke("predict", address, "text"), invoke("score", TICKETS, "--model", address, "--out", "x.csv")):
        assert ("write it as" in result.output, "secret" in result.output) == (True, False)
