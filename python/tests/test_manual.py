"""The manual's commands and scenarios, and the schema."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
# These need a node, another machine or minutes, and have tests of their own. Here only their flags are checked.
NOT_RUN = re.compile(r"fairlane (serve|top|ctl|calibrate deflate|reproduce)\b")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [line for line in lines if line.startswith("fairlane ")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) or blocks(page, "python")], ids=lambda it: it.stem
)
def test_the_commands_and_programs_of(page, program, command):
    shutil.copytree(ROOT / "examples", "examples")
    environment = {**os.environ, "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    for line in commands(page):
        words = shlex.split(line, comments=True)
        if NOT_RUN.match(line):
            assert all(Path(word).exists() for word in words if re.fullmatch(r"examples/.*\.toml", word)), line
            flags = set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words)))
            assert flags <= set(re.findall(r"--[a-z-]+", command(words[1], "--help").stdout)), line
        else:
            done = subprocess.run(["bash", "-c", line], env=environment, capture_output=True, text=True, timeout=300)
            # Round robin is there to miss a promise, and this machine may.
            may_miss = "=rr" in line or "preset=here.toml" in line
            assert done.returncode <= may_miss and "error:" not in done.stderr, f"{line}\n{done.stderr}"
    # A block that starts with its file's name is not a program by itself.
    programs = [block for block in blocks(page, "python") if not block.startswith("# ")]
    subprocess.run([sys.executable, "-c", "\n".join(programs)], check=True, env=environment, timeout=300)
    for block in blocks(page, "python"):
        if name := re.match(r"# (test_\w+\.py)", block):
            Path(name[1]).write_text(block)
            subprocess.run([sys.executable, "-m", "pytest", "-q", name[1]], check=True, timeout=300)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"


def test_the_schema_takes_every_scenario_and_catches_mistakes(command):
    schema = json.loads(command("generate", "schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    files = [*ROOT.glob("examples/**/*.toml"), *ROOT.glob("crates/scenario/src/schema/*.toml")]
    texts = [file.read_text() for file in files if file.name != "Cargo.toml"]
    texts += [
        block
        for page in PAGES
        for block in blocks(page, "toml")
        if re.search(r"^\[+(tenants|nodes|cluster|device)", block, re.MULTILINE)
    ]
    assert len(texts) > 40
    for text in texts:
        validator.validate(tomllib.loads(text))
    for mistake in [
        "sed = 1",
        "policy.compute = 'fare'",
        "run.duration = 5",
        "device.l2_port.load_cycle = 1",
        "tenants.a.wieght = 1",
        "tenants.a.weight.compute = true",
        "tenants.a.match = [{ port = 1 }]",
        "tenants.a.functions.f.replicas.most = 2",
        "traffic = [{ arrivals = 'bursty' }]",
        "nodes.a.ports = [{ kind = 'tcp' }]",
    ]:
        assert not validator.is_valid(tomllib.loads(mistake)), mistake
