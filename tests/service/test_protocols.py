"""The other protocols, on the wire. tests/clients has their real clients."""

import gzip
import json
import os
import socket
import ssl

import grpc
import numpy as np
import pytest
import trustme
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from open_inference.grpc import protocol
from open_inference.grpc.service import GRPCInferenceServiceStub

from tests.service.tensors import TEXTS, framed, rpc_request, tensor
from tests.support import serving, textcnn, wait_until
from textcnn_model import Classifier
from textcnn_service.schemas import MAX_TEXTS

INFER = "/v2/models/tickets/infer"


def binary(raw, rows, **request):
    """The arguments of a request with one raw input."""
    inputs = [tensor(shape=[rows], data=[], parameters={"binary_data_size": len(raw)})]
    head = json.dumps({"inputs": inputs} | request).encode()
    return {"content": head + raw, "headers": {"Inference-Header-Content-Length": str(len(head))}}


def outputs_of(reply):
    return {each["name"]: np.reshape(each["data"], each["shape"]) for each in reply.json()["outputs"]}


@pytest.fixture(scope="module")
def stub(server):
    with grpc.insecure_channel(server.grpc_address()) as channel:
        yield GRPCInferenceServiceStub(channel)


@pytest.mark.parametrize("texts", [TEXTS, [], TEXTS * 3000], ids=["few", "none", "many"])
def test_every_protocol_gives_what_the_classifier_does(server, stub, classifier, texts):
    expected = pytest.approx(classifier.predict_proba(texts), abs=1e-6)
    labels = [each.label for each in classifier.predict(texts)]

    def in_order(rows):
        return np.reshape([[row[label] for label in classifier.labels] for row in rows], (-1, 4))

    outputs = outputs_of(server.post(INFER, json={"inputs": [tensor(texts)]}))
    assert (outputs["probabilities"], outputs["label"].tolist()) == (expected, labels)
    assert outputs["abstained"].tolist() == [not text for text in texts]

    reply = server.post(INFER, **binary(framed(texts), len(texts), parameters={"binary_data_output": True}))
    raw = reply.content[int(reply.headers["Inference-Header-Content-Length"]) :]
    over_grpc = stub.ModelInfer(rpc_request(texts)).raw_output_contents
    assert raw.startswith(framed(labels))
    assert (over_grpc[0], len(raw)) == (framed(labels), sum(map(len, over_grpc)))
    for floats in (raw[len(over_grpc[0]) :], over_grpc[1]):
        assert np.frombuffer(floats, "<f4", 4 * len(texts)).reshape(-1, 4) == expected

    v1 = server.post("/v1/models/tickets:predict", json={"instances": texts}).json()["predictions"]
    assert in_order([each["probabilities"] for each in v1]) == expected
    hugging_face = server.post("/models/tickets", json={"inputs": texts}).json()
    assert in_order([{each["label"]: each["score"] for each in row} for row in hugging_face]) == expected
    assert [(row[0]["label"], "abstained" in row[0]) for row in hugging_face] == [
        (label, not text) for label, text in zip(labels, texts, strict=True)
    ]


def test_a_column_of_texts_an_id_a_version_and_a_choice_of_outputs(server, classifier):
    request = {
        "id": "7",
        "inputs": [tensor(shape=[3, 1], data=[[text] for text in TEXTS])],
        "outputs": [{"name": "label"}],
    }
    body = gzip.compress(json.dumps(request).encode())
    path = f"/v2/models/tickets/versions/{classifier.version}/infer"
    reply = server.post(path, content=body, headers={"content-encoding": "gzip"})
    assert (reply.json()["id"], reply.json()["model_version"]) == ("7", classifier.version)
    assert {name: each[0] for name, each in outputs_of(reply).items()} == {"label": "billing"}
    assert server.post("/v2/models/tickets/versions/1/infer", json=request).status_code == 404


def test_a_body_may_be_one_raw_text_and_raw_quote_marks_are_not_counted_as_texts(server):
    assert (
        framed(["billing"])
        in server.post(INFER, content=TEXTS[0], headers={"Inference-Header-Content-Length": "0"}).content
    )
    assert server.post(INFER, **binary(framed(['"{,' * 50_000]), 1)).is_success


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ({"json": {"inputs": [tensor(name="words")]}}, 400, "one input named 'text', and not 'words'"),
        ({"json": {"inputs": []}}, 400, "not none"),
        ({"json": {"inputs": [tensor(datatype="FP32")]}}, 400, "must be BYTES"),
        ({"json": {"inputs": [tensor(shape=[1, 3])]}}, 400, "[n] or [n, 1]"),
        ({"json": {"inputs": [tensor(shape=[-1])]}}, 400, "for n texts"),
        ({"json": {"inputs": [tensor(data=[1, 2, 3])]}}, 400, "data[0]"),
        ({"json": {"inputs": [tensor()], "outputs": [{"name": "logits"}]}}, 400, "no output 'logits'"),
        ({"json": {"inputs": [tensor()], "parameters": {"threshold": 97}}}, 400, "from 0 to 1"),
        ({"json": {"inputs": [tensor(parameters={"binary_data_size": 9})]}}, 400, "Inference-Header-Content-Length"),
        (binary(framed(TEXTS), 2), 400, "does not hold the 2 texts"),
        (binary(framed(TEXTS), 4), 400, "does not hold the 4 texts"),
        (binary(framed(["abc"])[:-1], 1), 400, "does not hold"),
        (binary(b"\x01\0\0\0\xff", 1), 400, "not UTF-8"),
        (binary(b"", 10**12), 413, "10,000 texts"),
        ({"content": b'{"inputs": [{"data": [%s[]]}]}' % (b"[]," * 10**6)}, 413, "10,000 texts"),
        ({"content": b'{"x": ' + b"[" * 10**5}, 400, "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_tensor_is_a_clear_error(server, arguments, status, cause):
    reply = server.post(INFER, **arguments)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


@pytest.mark.parametrize(
    ("path", "body", "nulls"),
    [
        ("/predict", {"text": "refund"}, dict.fromkeys(["texts", "explain", "top_k", "threshold"])),
        ("/predict", {"texts": TEXTS}, {"text": None}),
        ("/models/tickets", {"inputs": TEXTS}, {"parameters": dict.fromkeys(["top_k", "function_to_apply"])}),
        ("/v1/models/tickets:predict", {"instances": TEXTS}, {"inputs": None, "parameters": {"threshold": None}}),
        (INFER, {"inputs": [tensor()]}, {"id": None, "outputs": None, "parameters": {"binary_data_output": None}}),
        (
            INFER,
            {"inputs": [tensor()], "outputs": [{"name": "label"}]},
            {"outputs": [{"name": "label", "parameters": dict.fromkeys(["classification", "binary_data"])}]},
        ),
    ],
)
def test_null_means_absent(server, path, body, nulls):
    assert server.post(path, json=body | nulls).raise_for_status().content == server.post(path, json=body).content


def test_a_grpc_parameter_with_no_value_is_absent(stub):
    assert stub.ModelInfer(rpc_request(parameters={"threshold": {}})) == stub.ModelInfer(rpc_request())


def test_v1_takes_rows_objects_and_options_and_explains(server):
    instances = [TEXTS[0], [TEXTS[0]], {"text": TEXTS[0]}]
    reply = server.post("/v1/models/tickets:explain", json={"inputs": instances, "parameters": {"top_k": 1}}).json()
    assert [(*each["probabilities"], each["explanation"]["label"]) for each in reply["predictions"]] == [
        ("billing",) * 2
    ] * 3
    assert server.post("/v1/models/tickets:predict", json={"texts": []}).status_code == 400


@pytest.mark.parametrize("instance", ["a", ["a"], {"text": "a"}], ids=str)
def test_v1_has_the_same_limit_for_every_form_of_instance(server, instance):
    for count, status in ((MAX_TEXTS, 200), (MAX_TEXTS + 1, 413)):
        assert server.post("/v1/models/tickets:predict", json={"instances": [instance] * count}).status_code == status


def test_grpc_calls_past_a_channels_limit_wait_their_turn(stub):
    stub.ModelInfer(rpc_request())
    calls = [stub.ModelInfer.future(rpc_request(["refund"])) for _ in range(1000)]
    assert {call.code() for call in calls} == {grpc.StatusCode.OK}


def test_fields_and_thresholds_reach_every_protocol(router, router_server):
    ticket = {"subject": "Invoice 204", "body": "I was charged twice"}
    [expected] = Classifier.load(router).predict([ticket])
    unsure = {"parameters": {"threshold": 1}}
    inputs = [tensor([text], name=name) for name, text in reversed(ticket.items())]
    v2 = outputs_of(router_server.post("/v2/models/router/infer", json={"inputs": inputs} | unsure))
    [v1] = router_server.post("/v1/models/router:predict", json={"instances": [ticket]} | unsure).json()["predictions"]
    [[best, *_]] = router_server.post("/models/router", json={"inputs": ticket} | unsure).json()
    assert [v2["probabilities"].max(), v1["score"], best["score"]] == pytest.approx([expected.score] * 3, abs=1e-6)
    assert (expected.abstained, v2["abstained"][0], v1["abstained"], best["abstained"]) == (False, True, True, True)


def test_hugging_faces_client(server, classifier, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    client = InferenceClient(f"{server.base_url}/models/tickets")
    expected = classifier.predict([TEXTS[0]], top_k=4)[0].probabilities
    assert [(each.label, each.score) for each in client.text_classification(TEXTS[0])] == [
        (label, pytest.approx(score, abs=1e-6)) for label, score in expected.items()
    ]
    assert len(client.text_classification(TEXTS[0], top_k=2, function_to_apply="softmax")) == 2
    with pytest.raises(HfHubHTTPError, match="scores come from a softmax"):
        client.text_classification(TEXTS[0], function_to_apply="sigmoid")
    with pytest.raises(HfHubHTTPError, match="no model is named 'nope'"):
        InferenceClient(f"{server.base_url}/models/nope").text_classification(TEXTS[0])


def test_a_browser_at_the_root_is_sent_to_the_playground(server):
    assert server.get("/", headers={"accept": "text/html"}).headers["location"] == "ui"


def test_grpc_takes_typed_contents_and_is_counted(server, stub, classifier):
    count = ("requests_total", "/inference.GRPCInferenceService/ModelInfer", "200")
    before = server.metrics().get(count, 0)
    inputs = [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "contents": {"bytes_contents": [b"refund"]}}]
    parameters = {"threshold": {"double_param": 1}}
    reply = stub.ModelInfer(
        protocol.ModelInferRequest(model_name="tickets", id="7", inputs=inputs, parameters=parameters)
    )
    assert (reply.id, reply.raw_output_contents[0], reply.raw_output_contents[2]) == ("7", framed(["billing"]), b"\1")
    wait_until(lambda: server.metrics().get(count) == before + 1)
    metadata = stub.ModelMetadata(protocol.ModelMetadataRequest(name="tickets"))
    assert json.loads(metadata.properties["labels"]) == classifier.labels


@pytest.mark.parametrize(
    ("request_", "code", "cause"),
    [
        (rpc_request(model="nope"), "NOT_FOUND", "no model is named"),
        (rpc_request(model_version="1"), "NOT_FOUND", "is not being served"),
        (rpc_request([""] * (MAX_TEXTS + 1)), "RESOURCE_EXHAUSTED", "10,000 texts"),
        (rpc_request(["a" * 2**24]), "RESOURCE_EXHAUSTED", "larger than max"),
        (rpc_request(parameters={"threshold": {"string_param": "high"}}), "INVALID_ARGUMENT", "must be a number"),
        (protocol.ModelInferRequest(model_name="tickets"), "INVALID_ARGUMENT", "one input named 'text'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_grpc_errors_have_a_code_and_a_cause(stub, request_, code, cause):
    with pytest.raises(grpc.RpcError, match=cause) as error:
        stub.ModelInfer(request_)
    assert error.value.code().name == code


def test_keys_and_tls_guard_every_protocol_and_grpc_drains(bundle, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    options = ("--grpc-port=0", "--ssl-certfile", tmp_path / "server.pem", "--drain-seconds=1", "--access-log")
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with serving(bundle, *options, env=os.environ | {"TEXTCNN_API_KEYS": "secret"}, client={"verify": trust}) as server:
        for path in (INFER, "/v1/models/tickets:predict", "/models/tickets"):
            assert server.post(path, json={}).status_code == 401
        assert {server.get(path).status_code for path in ("/v1/models", "/v2", "/v2/models/tickets/ready")} == {401}
        assert {server.get(path).status_code for path in ("/", "/v2/health/live", "/v2/health/ready")} == {200}
        with grpc.insecure_channel(server.grpc_address()) as channel, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            GRPCInferenceServiceStub(channel).ServerLive(protocol.ServerLiveRequest())
        with grpc.secure_channel(
            server.grpc_address(), grpc.ssl_channel_credentials(authority.cert_pem.bytes())
        ) as channel:
            stub = GRPCInferenceServiceStub(channel)
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                stub.ModelInfer(rpc_request())
            assert stub.ServerReady(protocol.ServerReadyRequest()).ready
            server.process.terminate()
            wait_until(lambda: not stub.ServerReady(protocol.ServerReadyRequest()).ready)
            assert stub.ModelInfer(rpc_request(), metadata=[("authorization", "Bearer secret")]).model_name == "tickets"
        assert server.process.wait(60) == 0
        assert "secret" not in server.whole_log()
        assert [entry["texts"] for entry in server.logged("ModelInfer 200")] == [3]


def test_a_grpc_port_is_never_shared_with_another_server(bundle):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        result = textcnn("serve", bundle, "--port=0", "--grpc-port", other.getsockname()[1], text=True)
    assert "choose another --host or --grpc-port" in result.stderr
