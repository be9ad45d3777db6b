"""The manual's links lead somewhere, and its commands are ones that `oncorisk` has."""

import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from typer.main import get_command

from oncorisk.jobs.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
ONCORISK = get_command(app)
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {
        f"{name}-{repeat}" if repeat else name for name, count in names.items() for repeat in range(count)
    }


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def command_lines(page):
    """The words after each `oncorisk` of a shell block, up to the end of that command."""
    scripts = [code for kind, code in FENCED.findall(page.read_text(encoding="utf-8")) if kind == "sh"]
    script = re.sub(r"(^| )#.*", "", "\n".join(scripts).replace("\\\n", " "), flags=re.MULTILINE)
    script = re.sub(r"\$\((?!oncorisk)[^)]*\)", "X", script)
    return re.findall(r"(?:^|&&|[;|(]|bin/) *oncorisk ([^\n;|&)<>]*)", script, re.MULTILINE)


def problem(line, *, whole=True):
    """Why it would not parse. A mention in a sentence may have placeholders, and may stop short."""
    command, words = ONCORISK, shlex.split(line)
    try:
        while True:
            context = command.make_context("oncorisk", [], resilient_parsing=True)
            _, rest, _ = command.make_parser(context).parse_args(list(words))
            known = {name for each in command.get_params(context) for name in each.opts}
            own = words[: len(words) - len(rest)] if hasattr(command, "commands") else words
            if unknown := [word for word in own if word.startswith("--") and word.split("=")[0] not in known]:
                return f"no option {unknown[0]}"
            if not hasattr(command, "commands"):
                if whole:
                    command.make_context("oncorisk", words)
                return None
            if not rest or not rest[0].islower():
                return None
            command, words = command.commands[rest[0]], rest[1:]
    except Exception as error:  # noqa: BLE001
        return repr(error)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_leads_somewhere(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_links_every_page():
    assert set(PAGES[2:]) <= {path for path, _ in links(PAGES[0])}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses(page):
    problems = {line: problem(line) for line in command_lines(page)}
    mentions = [re.sub(r"[][()]", "", each) for each in re.findall(r"`oncorisk ([^`]*)`", prose(page))]
    problems |= {line: problem(line, whole=False) for line in mentions}
    assert not {line: why for line, why in problems.items() if why}


def test_the_check_finds_commands_and_their_mistakes():
    assert "export worklist " in command_lines(PAGES[0])
    for wrong in ("scores", "score --asof 2020-01-01", "export tasks", "study lasso a.csv", "models shw"):
        assert problem(wrong), wrong
    assert problem("--workspaces a status", whole=False)
    assert problem("score --asof DATE", whole=False)
    assert not problem("--workspace DIR study lasso TABLE --outcome COL", whole=False)
