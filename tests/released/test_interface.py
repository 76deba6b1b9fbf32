"""`interface.txt` is a snapshot of what a program may rely on. A change to it needs an entry in the changelog.

With UPDATE_SNAPSHOTS=1 in the environment, these tests first write it anew. Run them in one process for that.
"""

import json
import os
import sqlite3
from contextlib import closing
from inspect import getmembers, isfunction, signature
from pathlib import Path

import pytest

import goexplore
from cli import main

pytestmark = pytest.mark.usefixtures("workers_in_process")

SNAPSHOT = Path(__file__).with_name("interface.txt")


def assert_pinned(kind, facts):
    def pinned():
        return {line for line in SNAPSHOT.read_text().splitlines() if line.startswith(f"{kind} ")}

    found = {f"{kind} {fact}" for fact in facts}
    if os.environ.get("UPDATE_SNAPSHOTS"):
        lines = set(SNAPSHOT.read_text().splitlines()) - pinned() | found
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(lines)))
    assert not pinned() - found, "These have gone. If that is meant, update interface.txt and the changelog."
    assert not found - pinned(), "These are newly public. If that is meant, update interface.txt and the changelog."


def arguments_of(name, function):
    yield f"{name}()"
    for place, each in enumerate(each for each in signature(function).parameters.values() if each.name != "self"):
        how = {each.KEYWORD_ONLY: "keyword", each.VAR_POSITIONAL: "any number"}.get(each.kind, f"place {place}")
        yield f"{name}({each.name}) {how}{', required' if each.default is each.empty and how != 'any number' else ''}"


def keys_of(name, value):
    """Settings and features are named elsewhere, or by the user."""
    for each in value if isinstance(value, list) else [value]:
        for key, inner in each.items() if isinstance(each, dict) else ():
            yield f"{name}.{key}"
            if key not in ("settings", "features", "robustify"):
                yield from keys_of(f"{name}.{key}", inner)


def test_python_names_and_arguments(released):
    policy = goexplore.load_policy(released / "chain")
    facts = [
        *arguments_of("policy.predict", policy.predict),
        *arguments_of("policy.set_random_seed", policy.set_random_seed),
    ]
    for name in goexplore.__all__:
        thing = getattr(goexplore, name)
        facts += arguments_of(name, thing) if isfunction(thing) else [name]
    for kind in (goexplore.Run, goexplore.GameState):
        for name, member in getmembers(kind):
            if not name.startswith("_"):
                full_name = f"{kind.__name__}.{name}"
                facts += arguments_of(full_name, member) if isfunction(member) else [full_name]
    assert_pinned("python", facts)


def test_commands_and_flags():
    facts = []
    for name, command in main.commands.items():
        for place, each in enumerate(command.params):
            spellings = each.opts if each.param_type_name == "option" else [f"<argument {place}>"]
            form = " required" if each.required else " switch" if getattr(each, "is_flag", False) else ""
            facts += [f"{name} {spelling}{form}" for spelling in spellings]
            facts += [f"{name} {spellings[-1]} {choice}" for choice in getattr(each.type, "choices", ())]
    assert_pinned("command", facts)


def test_views_and_columns(tmp_path):
    run = goexplore.run("montezuma_revenge", out=tmp_path, frames=1, settings={"batch_size": 1}, workers=1)
    with closing(sqlite3.connect(run / "archive.db")) as database:
        views = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'view'")]
    assert_pinned(
        "view", (f"{view}.{each}" for view in views for each in goexplore.query(run, f"SELECT * FROM {view}")[0])
    )


def test_json_keys(released, command, tmp_path):
    solved = goexplore.solve("FrozenLake-v1", out=tmp_path / "solved", frames="9k", settings={"eval_episodes": 1})
    outputs = {
        "inspect(explore)": ("inspect", released / "montezuma"),
        "inspect(cell)": ("inspect", released / "montezuma", "--cell", 1),
        "inspect(robustify)": ("inspect", released / "chain/robustify"),
        "inspect(train)": ("inspect", released / "alone"),
        "inspect(solve)": ("inspect", solved),
        "check": ("check", "goexplore/Chain-4-v0"),
        "evaluate": ("evaluate", released / "chain", "--episodes", 1),
        **{f"list({kind})": ("list", kind) for kind in main.commands["list"].params[0].type.choices},
    }
    values = {name: json.loads(command(*line, "--json").stdout) for name, line in outputs.items()}
    values["demonstration"] = json.loads(goexplore.export(released / "chain", tmp_path / "made.json").read_text())
    values["verify"] = goexplore.verify(released / "chain")
    assert_pinned("json", (key for name, value in values.items() for key in keys_of(name, value)))


def test_names_to_choose_by(command):
    kinds = "cells", "selectors", "explorers", "agents", "settings"
    listed = {kind: json.loads(command("list", kind, "--json").stdout) for kind in kinds}
    assert_pinned("name", (f"{kind} {each['name']}" for kind in kinds for each in listed[kind]))
