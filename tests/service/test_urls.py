import pytest

from tests.support import TICKETS, invoke
from textcnn_model import Classifier, TextCNNError

URL = "s3://user:secret@bucket/x.parquet"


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
    ],
)
def test_a_url_is_never_a_local_path(arguments, bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*(bundle if each == "MODEL" else each for each in arguments))
    assert result.exit_code != 0
    assert "addresses cannot be read or written" in result.output
    assert "secret" not in result.output
    assert not list(tmp_path.iterdir())


def test_a_classifier_refuses_a_url():
    with pytest.raises(TextCNNError, match="s3:// addresses"):
        Classifier.load(URL)
