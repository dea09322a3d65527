"""The committed files are fresh and valid."""

import json
import re
import subprocess
import sys

import pytest
import yaml
from fleet.servers import CONFIG, PROJECT, clean_environment

OVERLAYS = sorted((CONFIG / "overlays").glob("*.yaml"))


def run(*command, cwd=PROJECT):
    return subprocess.run(command, cwd=cwd, env=clean_environment(), capture_output=True, text=True)


def test_the_generated_transform_is_fresh():
    done = run(sys.executable, CONFIG / "generate", "--check")
    assert done.returncode == 0, done.stderr


def test_a_transform_that_lacks_a_value_of_the_table_is_stale(tmp_path):
    stale = tmp_path / "collector.yaml"
    stale.write_text((CONFIG / "collector.yaml").read_text().replace("model_length", "other"))
    assert "is stale" in run(sys.executable, CONFIG / "generate", "--check", stale).stderr
    run(sys.executable, CONFIG / "generate", stale)
    assert stale.read_text() == (CONFIG / "collector.yaml").read_text()


@pytest.mark.parametrize(
    "configs",
    [[CONFIG / "router.yaml"], *([CONFIG / "collector.yaml", *more] for more in ([], *zip(OVERLAYS), OVERLAYS))],
    ids=lambda configs: "+".join(path.stem for path in configs),
)
def test_configs_are_valid_with_no_variable_set(need, configs, tmp_path):
    need("otelcol")
    done = run("otelcol", "validate", *(f"--config={path}" for path in configs), cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_every_default_address_is_loopback():
    text = "".join(path.read_text() for path in (CONFIG / "collector.yaml", CONFIG / "router.yaml", *OVERLAYS))
    addresses = re.findall(r"^ +(?:endpoint|host): (.*)", text, re.MULTILINE)
    assert addresses
    assert [each for each in addresses if not re.match(r"\$\{env:\w+:-(http://)?127\.0\.0\.1[:}]", each)] == []


def test_the_docs_name_every_variable():
    used = {name for path in CONFIG.rglob("*.yaml") for name in re.findall(r"\$\{env:(\w+)", path.read_text())}
    documented = set(re.findall(r"FINISH_REASON_\w+", (PROJECT / "docs/collector.md").read_text()))
    assert documented == used | {"FINISH_REASON_REQUIRE_TOOLS"}


def test_every_alert_fires_under_promtool(need):
    need("promtool")
    folder = CONFIG / "prometheus"
    for command in (("check", "config", "prometheus.yaml"), ("test", "rules", "rules-test.yaml")):
        done = run("promtool", *command, cwd=folder)
        assert done.returncode == 0, done.stdout + done.stderr
    groups = yaml.safe_load((folder / "rules.yaml").read_text())["groups"]
    tests = yaml.safe_load((folder / "rules-test.yaml").read_text())["tests"]
    fired = {step["alertname"] for test in tests for step in test.get("alert_rule_test", ()) if step.get("exp_alerts")}
    assert fired == {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}


@pytest.fixture(scope="module")
def services(need):
    need("docker-compose")
    done = run("docker-compose", "--profile", "tools", "config", "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_every_file_that_a_container_is_given_exists(services):
    for name, service in services.items():
        mounts = {each["target"]: each["source"] for each in service.get("volumes", []) if each["type"] == "bind"}
        assert all((PROJECT / source).exists() for source in mounts.values()), name
        words = [*(service.get("command") or []), *service.get("environment", {}).values()]
        for path in re.findall(r"/etc/\S+", " ".join(words)):
            found = [path.replace(target, source, 1) for target, source in mounts.items() if path.startswith(target)]
            assert found and (PROJECT / found[0]).is_file(), path
        if build := service.get("build"):
            assert (PROJECT / build["context"] / build["dockerfile"]).is_file()


def test_ports_are_published_on_loopback_and_tags_are_pinned(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    images = [service["image"] for service in services.values() if "image" in service]
    assert all(re.search(r":v?\d+\.\d+\.\d+$", image) for image in images), images


def test_the_tested_collector_has_the_version_of_the_image(services):
    manifest = yaml.safe_load((CONFIG / "builder.yaml").read_text())
    kinds = ("receivers", "processors", "connectors", "exporters", "extensions")
    versions = {module["gomod"].rpartition(" v")[2] for kind in kinds for module in manifest[kind]}
    assert versions == {services["collector"]["image"].rpartition(":")[2]}


def test_the_collectors_env_in_compose_is_valid(need, services, tmp_path):
    need("otelcol")
    environment = clean_environment(**services["collector"]["environment"])
    done = subprocess.run(
        ["otelcol", "validate", f"--config={CONFIG / 'collector.yaml'}"], env=environment, cwd=tmp_path
    )
    assert done.returncode == 0
