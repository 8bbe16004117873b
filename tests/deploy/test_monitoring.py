import json
import re
import shutil
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.deploy.pods import CHART, by_kind, render
from tests.support import ROOT, answers, background, free_port, run, serving, steady_load, wait_until

pytestmark = pytest.mark.integration
ALERTS = CHART / "files" / "alerts.yaml"
COMPOSE = ROOT / "deploy" / "compose"


def rules_in(groups):
    return [rule for group in groups["groups"] for rule in group["rules"]]


def test_each_alert_fires_when_it_should_and_only_then():
    cases = Path(__file__).with_name("alert_cases.yaml")
    assert "SUCCESS" in run("promtool", "test", "rules", cases)
    assert all(
        f'alertname="{rule["alert"]}"' in cases.read_text() for rule in rules_in(yaml.safe_load(ALERTS.read_text()))
    )


def test_the_charts_rules_watch_their_own_release(tmp_path):
    objects = by_kind(
        render({"prometheusRule": {"enabled": True}, "dashboard": {"enabled": True}}, "--namespace=support")
    )
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(objects["PrometheusRule"]["spec"]))
    assert "6 rules found" in run("promtool", "check", "rules", tmp_path / "rules.yaml")
    job = objects["Service"]["metadata"]["name"]
    assert all(
        f'job="{job}", namespace="support"' in rule["expr"] for rule in rules_in(objects["PrometheusRule"]["spec"])
    )
    assert json.loads(objects["ConfigMap"]["data"]["textcnn-serve.json"])["panels"]


def test_every_query_of_the_rules_and_the_dashboard_returns_data(tmp_path):
    dashboard = json.loads((CHART / "files" / "dashboard.json").read_text())
    queries = [
        re.sub(r" [<>] [\d.]+$", "", rule["expr"].strip()) for rule in rules_in(yaml.safe_load(ALERTS.read_text()))
    ]
    queries += [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series}) unless on ({label}) vector(1)")  # Those with that label.
    queries = [
        each.replace("$job", "textcnn")
        .replace("$namespace", ".*")
        .replace("$model", "demo")
        .replace("$__rate_interval", "1m")
        for each in queries
    ]
    address = f"127.0.0.1:{free_port()}"

    def has_data(query):
        reply = httpx2.get(f"http://{address}/api/v1/query", params={"query": query}, trust_env=False)
        return any(each["value"][1] != "NaN" for each in reply.raise_for_status().json()["data"]["result"])

    with serving() as server, steady_load(server, {"texts": ["My card has not arrived"] * 5, "top_k": 1}, callers=1):
        config = (COMPOSE / "prometheus.yaml").read_text().replace("textcnn:8000", server.base_url.netloc.decode())
        (tmp_path / "prometheus.yml").write_text(
            config.replace(": 5s", ": 1s") + "        labels: {namespace: support}\n"
        )
        shutil.copy(ALERTS, tmp_path)
        options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}")
        with background("prometheus", *options, cwd=tmp_path):
            wait_until(lambda: answers(f"http://{address}/-/ready"))
            wait_until(lambda: has_data("count_over_time(textcnn_drift_score[1m]) > 2"))
            assert [query for query in queries if not has_data(query)] == []
            assert not has_data("ALERTS{alertname!='TextcnnDrift'}")


@pytest.mark.parametrize(("model", "served"), [("", ""), ("router", "/models/router")])
def test_the_compose_file_is_valid_and_its_files_exist(monkeypatch, model, served):
    monkeypatch.setenv("MODEL", model)
    services = json.loads(run("docker-compose", "--file", COMPOSE / "compose.yaml", "config", "--format=json"))[
        "services"
    ]
    assert services["textcnn"]["environment"]["TEXTCNN_MODELS"] == served
    assert Path(services["textcnn"]["build"]["context"], services["textcnn"]["build"]["dockerfile"]).exists()
    for service in services.values():
        assert all(Path(volume["source"]).exists() for volume in service["volumes"])
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
