"""The manual's examples run, its command lines parse, its links resolve, and its reference is complete."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from hashlens.cli import app
from hashlens.images.sidecars import PREDICTED_ROOT
from tests.albums import write_album

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
CLI = get_command(app)


def parse_page(path):
    tokens = MarkdownIt().enable("table").parse(path.read_text("utf-8"))
    return [descendant for token in tokens for descendant in (token, *(token.children or ()))]


def get_code_blocks(path, language):
    return [token.content for token in parse_page(path) if token.type == "fence" and token.info == language]


def get_anchors(path):
    tokens = parse_page(path)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_options(text):
    return set(re.findall(r"(?<![\w-])--?[a-z0][\w-]*", text))


def get_options(command):
    return {name for p in command.params for name in p.opts + p.secondary_opts if name.startswith("-")}


def resolve_command(words):
    """Return the command that the leading words name, and the remaining words."""
    command = CLI
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def get_leaf_commands(command):
    subcommands = getattr(command, "commands", {}).values()
    return [leaf for subcommand in subcommands for leaf in get_leaf_commands(subcommand)] or [command]


@pytest.mark.parametrize("name", [name for name, path in PAGES.items() if get_code_blocks(path, "python")])
def test_python_examples_run(name, tmp_path, monkeypatch):
    write_album(tmp_path / "photos")
    (tmp_path / "example.py").write_text("\n".join(get_code_blocks(PAGES[name], "python")), "utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py", run_name="__main__")


@pytest.mark.parametrize("name", PAGES)
def test_command_lines_parse(name):
    script = "".join(get_code_blocks(PAGES[name], "sh")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\w+=\S+ )*hashlens (?!--version|--help)(.*)", script, re.MULTILINE):
        command, arguments = resolve_command(shlex.split(re.split(r" (?:[|>]|&&?)(?: |$)", line)[0], comments=True))
        command.make_context(command.name, arguments)


@pytest.mark.parametrize("name", PAGES)
def test_inline_commands_exist(name):
    for token in parse_page(PAGES[name]):
        if token.type == "code_inline" and token.content.startswith("hashlens "):
            if token.content.startswith(PREDICTED_ROOT):  # an XMP keyword
                continue
            command, _ = resolve_command(token.content.split()[1:])
            assert find_options(token.content) <= get_options(command) | {"--help"}, token.content


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    for token in parse_page(PAGES[name]):
        target = token.attrs.get("href") or token.attrs.get("src")
        if target and not re.match("https?:", target):
            file_name, _, anchor = target.partition("#")
            path = PAGES[name].parent / (file_name or name)
            assert path.exists(), target
            assert not anchor or anchor in get_anchors(path), target


def test_synopsis_lists_exactly_the_commands_and_their_options():
    synopsis = get_code_blocks(PAGES["commands.md"], "text")[0]
    entries = re.split(r"^hashlens ", synopsis, flags=re.MULTILINE)[1:]
    documented = {resolve_command(entry.split())[0]: find_options(entry) for entry in entries}
    assert documented.keys() == {CLI, *get_leaf_commands(CLI)}
    for command, options in documented.items():
        # A negated form (--no-serve) and a short alias (-0) may be omitted.
        required = {p.opts[0] for p in command.params if p.opts[0].startswith("-")}
        assert required <= options <= get_options(command), command.name


def test_reference_describes_only_existing_options():
    options = set().union(*map(get_options, [CLI, *get_leaf_commands(CLI)]))
    for token in parse_page(PAGES["commands.md"]):
        if token.type == "code_inline":
            assert find_options(token.content) <= options | {"--help"}, token.content
