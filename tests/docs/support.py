"""Reads the commands out of the manual."""

import re

from dev.command import ROOT, execute

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def lines(page):
    return [line for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines() if line]


def starts_with(line, prefixes):
    """Whether the command does, after any variables that it sets."""
    return re.sub(r"^(\w+=\w+ )+", "", line).startswith(prefixes)


def bash(commands, env=None):
    return execute("bash", "-euxo", "pipefail", "-c", "\n".join(commands), env=env, check=False)
