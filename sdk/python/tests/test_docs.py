"""Python in the manual is taken from the tests, and so runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import SDK

GUIDES = SDK.parent / "docs" / "guides"
# This is a whole program in the guide, and what it prints.
LANGCHAIN = re.search(
    r"### LangChain.*?```python\n(.*?)```.*?```text\n(.*?)```", (GUIDES / "python.md").read_text(), re.S
)


def run(program):
    environment = os.environ | {"PYTHONPATH": str(SDK / "python" / "src")}
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)


def squeeze(code):
    return " ".join(code.split())


@pytest.mark.parametrize("page", ["python.md", "web-views.md"])
def test_python_in_the_docs_is_taken_from_a_test(page):
    sources = [squeeze(file.read_text()) for file in Path(__file__).parent.glob("*.py")]
    sources.append(squeeze((SDK / "python" / "README.md").read_text()))  # test_install.py runs it
    sources.append(squeeze(LANGCHAIN[1]))
    blocks = re.findall(r"```python\n(.*?)```", (GUIDES / page).read_text(), re.DOTALL)
    assert blocks
    assert [block for block in blocks if not any(squeeze(block) in source for source in sources)] == []


def test_the_guides_langchain_program_prints_what_the_guide_says():
    ended = run(LANGCHAIN[1])
    assert (ended.returncode, ended.stdout) == (0, LANGCHAIN[2]), ended.stderr


def test_the_repositorys_readme_reaches_a_refusal():
    Path("examples").symlink_to(SDK.parent / "examples")
    [program] = re.findall(r"```python\n(.*?)```", (SDK.parent / "README.md").read_text(), re.DOTALL)
    ended = run(program)
    assert (ended.returncode, ended.stdout) == (0, "refunded 40\nAuthzDenied\n"), ended.stderr
