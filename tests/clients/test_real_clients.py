import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.integration
TEXTS = ["I was charged twice", 'Wo ist mein "Päckchen" 📦', ""]


@pytest.mark.parametrize(
    ("environment", "script", "protocol"),
    [
        *((".venv-tritonclient", "with_tritonclient.py", protocol) for protocol in ("http", "grpc")),
        *((".venv-kserve", "with_kserve.py", protocol) for protocol in ("v1", "v2", "grpc")),
    ],
)
def test_a_client_at_its_defaults_gets_predictions_and_readable_errors(
    server, classifier, environment, script, protocol
):
    address = server.grpc_address() if protocol == "grpc" else server.base_url.netloc.decode()
    output = run(ROOT / environment / "bin" / "python", Path(__file__).with_name(script), protocol, address, *TEXTS)
    seen = json.loads(output.splitlines()[-1])
    assert len(seen["answers"]) == 2
    for answer in seen["answers"]:
        assert answer["labels"] == [each.label for each in classifier.predict(TEXTS)]
        assert np.array(answer["probabilities"]) == pytest.approx(classifier.predict_proba(TEXTS), abs=1e-6)
    no_model, wrong_input = seen["errors"]
    assert "no model is named 'nope'" in no_model
    assert re.search("send one input named 'text'|one of `instances`", wrong_input)
