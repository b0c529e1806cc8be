"""The alert rules and the dashboard in examples/monitoring."""
import json
import re
from pathlib import Path

import yaml

from support.lab import REPOSITORY
from support.needs import need_programs

FILES = REPOSITORY / "examples/monitoring"


def dashboard_queries():
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_each_alert_fires_when_it_should_and_only_then(lab):
    need_programs("promtool")
    cases = Path(__file__).with_name("alerts_test.yaml")
    lab.run("promtool", "test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", (FILES / "alerts.yaml").read_text())
    assert [name for name in alerts if f'alertname="{name}"' not in cases.read_text()] == []


def test_the_dashboards_queries_are_valid(lab, tmp_path):
    need_programs("promtool")
    rules = [{"record": f"panel{number}", "expr": query}
             for number, query in enumerate(dashboard_queries())]
    (tmp_path / "rules").write_text(yaml.safe_dump({"groups": [{"name": "g", "rules": rules}]}))
    assert f"{len(rules)} rules" in lab.run("promtool", "check", "rules", tmp_path / "rules").stdout


def test_both_name_only_metrics_that_berthd_has(node):
    served = re.findall(r"^# TYPE (\w+)", node.api.request("GET", "/metrics").body.decode(), re.M)
    text = (FILES / "alerts.yaml").read_text() + " ".join(dashboard_queries())
    named = {name.removesuffix("_bucket") for name in re.findall(r"\bberth_\w+", text)}
    assert len(named) > 15 and named - set(served) == set()
