"""Run beside the example trace, by the Python of an environment that has the wheel and no extras."""

import json
import subprocess
import sys
from pathlib import Path

import modelid

PACKAGE = Path(modelid.__file__).parent


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [Path(sys.executable).with_name("modelid"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def megabytes(folder: str) -> float:
    return sum(path.stat().st_size for path in (PACKAGE / folder).iterdir()) / 1e6


assert PACKAGE.is_relative_to(sys.prefix), f"{PACKAGE} is not the installed package"
assert (PACKAGE / "py.typed").is_file()
assert 1 < megabytes("models") <= 10
assert 1 < megabytes("datasets") <= 15
assert run("--version").stdout == f"modelid {modelid.__version__}\n"

expected = {"model": "SmolLM", "architecture": "Transformer", "scale": "base", "precision": "BF16"}
assert json.loads(run("predict", "trace.json.gz", "--format", "json").stdout) == expected
assert modelid.predict("trace.json.gz").model_info == expected
assert json.loads(run("research", "--params", "7B", "--format", "json").stdout)["params"] == 7e9

Path("labels.csv").write_text("path,model\ntrace.json.gz,SmolLM\n")
assert run("evaluate", "labels.csv").returncode == 0
untrained = run("train", "labels.csv", "-o", "bundle")
assert untrained.returncode == 1, untrained.stderr
assert "[train]" in untrained.stderr, untrained.stderr
print("The wheel works.")
