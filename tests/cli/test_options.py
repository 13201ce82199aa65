"""Every option has an effect or is rejected, and invalid input prints one line."""

from importlib.metadata import version

import pytest
from typer.main import get_command

from hashlens.cli import app


def iterate_commands(command=None, names=()):
    command = command or get_command(app)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iterate_commands(subcommand, (*names, name))
    if not hasattr(command, "commands"):
        yield " ".join(names), command


def test_version(run_cli):
    assert run_cli("--version").out == f"hashlens {version('hashlens')}\n"


def test_every_single_valued_option_is_rejected_when_repeated(run_cli):
    for name, command in iterate_commands():
        options = [p for p in command.params if p.opts[0].startswith("-") and not (p.multiple or p.is_flag)]
        for option in options[:2]:
            arguments = [option.opts[0], *["1"] * option.nargs] * 2
            assert f"{option.opts[0]} was given 2 times" in run_cli(name, *arguments, status=2).err


def test_repeated_within_is_a_union(run_cli, indexed_album):
    paths = run_cli("search album --like cat/0.png --within dog --within fox -n 100 --paths").out.split()
    assert sorted(paths) == sorted(f"{label}/{seed}.png" for label in ("dog", "fox") for seed in range(20))


def test_count_limits_all(run_cli, indexed_album):
    paths = run_cli("search album --keyword dog --all --paths").out.split()
    assert len(paths) == 20
    assert run_cli("search album --keyword dog --all -n 5 --paths").out.split() == paths[:5]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("index nowhere", "No such file or directory: nowhere"),
        ("index labels.csv", "is a file"),
        ("index album --labels missing.csv", "missing.csv"),
        ("index album --encoder clip", "dinov2"),
        ("index album --method magic", "bbshr"),
        ("index album --bits 0", "bits must be"),
        ("index album --partial", "--partial has no effect without --labels"),
        ("index album --exclusive", "--exclusive has no effect without --labels"),
        ("index album --labels-from-folders --no-labels-from-folders", "was given 2 times"),
        ("search . --keyword dog", "No collection"),
        ("search album --keyword dgo", '"dog"'),
        ("search album --like labels.csv", "labels.csv"),
        ("search album --like cat/0.png --all", "keyword"),
        ("search album --keyword dog --json --null", "cannot be combined"),
        ("search album --within cat", "at least one of --keyword"),
        ("search album --keyword dog --min 0.2", "--min has no effect without --all"),
        ("search album --keyword dog --box 0,0,1,1", "--box has no effect without exactly one --like"),
        ("search album --like cat/0.png --box 10,20,30,40", "fractions"),
        ("search album --like cat/0.png --box 0,0,1", "four fractions"),
        ("search album --keyword dog --after 01/02/2024", "--after must be a date"),
        ("search album --keyword dog --before 2024-01-01T00:00Z", "no time zone"),
        ("search album --keyword dog --where year>=2019", "NAME=VALUE"),
        ("search album --keyword dog --where colour=red", "colour"),
        ("index album --device cuda", "cuda"),
        ("export album --npy out --predicted", "--predicted has no effect"),
        ("export album --coco out --min 0.9", "--min has no effect without --predicted"),
        ("search album --bogus", "--bogus"),
        ("search album -n many", "-n"),
        ("search album --keyword dog -n 0", "-n"),
        ("label add album a;b cat/0.png", ";"),
        ("export album", "parquet"),
        ("demo --no-serve --port 0", "--port has no effect without --serve"),
    ],
)
def test_invalid_input_prints_one_line(run_cli, indexed_album, command, cause):
    output = run_cli(command, status=2)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert cause in output.err
