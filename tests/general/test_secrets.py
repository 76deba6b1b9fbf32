"""An environment's secret arguments are in nothing that is handed on, and a folder sends no password anywhere."""

import json
import socket
import sqlite3
import stat
import sys
import types
from contextlib import closing

import gymnasium
import pytest
import safetensors.torch
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv

import goexplore
from archive import credentials
from goexplore.policies.tensor_files import load_tensors

pytestmark = pytest.mark.usefixtures("workers_in_process")

SECRET = "hunter2-5309"
GUARDED = f"""
    def make(api_key, login, keys=0):
        if (api_key, login) != ({SECRET[::-1]!r}[::-1], {{"url": "db://me:%s@host/0" % api_key}}):
            raise ValueError(f"{{api_key}} is refused")
        return Lane()
"""
ARGUMENTS = {"api_key": SECRET, "login": {"url": f"db://me:{SECRET}@host/0"}, "keys": 2}
QUICK = {"robustify.warm_up": 0, "robustify.num_envs": 1, "robustify.eval_episodes": 1}


@pytest.fixture(autouse=True)
def become(tmp_path, monkeypatch):
    """Another user, in a new process."""

    def user(name):
        monkeypatch.setenv("GOEXPLORE_HOME", str(tmp_path / "homes" / name))
        monkeypatch.setattr(credentials, "known", {})

    user("owner")
    return user


@pytest.fixture
def run(source, tmp_path):
    settings = QUICK | {"env": ARGUMENTS}
    return goexplore.run(
        f"{source(GUARDED)}:make", out=tmp_path / "out/run", until="score=1", robustify_frames="1k", settings=settings
    )


def leaks(folder):
    return [path for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: SECRET} for name in ("api_key", "apiKey", "OPENAI_API_KEY", "X-Api-Key", "auth", "accesstoken")),
        *({name: SECRET} for name in ("token", "hf_token_2", "dbPassword", "pwd", "pass", "client_secret", "cookie")),
        {"credentials": {"user": "me", "code": SECRET}},
        {"auth": ["me", SECRET]},
        {"servers": [{"headers": {"Authorization": f"Bearer {SECRET}"}}]},
        {"flags": ["--fast", "--password", SECRET]},
        {"flags": f"--fast --token={SECRET}"},
        {"url": f"https://me:{SECRET}@host:80/a"},
        {"auth_url": f"https://me:a/{SECRET}@host"},
        {"url": f"https://host/a?level=1&api_key={SECRET}&b=2"},
        {"dsn": f"host=h password='a {SECRET}' user=me"},
        {"config": json.dumps({"level": 1, "password": SECRET})},
        {"wandb_key": "0a1b2c3d4e5f" + SECRET},
        {"password": 5309},
    ],
    ids=str,
)
def test_a_secret_is_concealed_and_comes_back_exactly(arguments, become):
    concealed = credentials.conceal(arguments)
    assert "5309" not in str(credentials.hide(concealed))
    become("owner")
    assert credentials.conceal(concealed) == concealed == credentials.conceal(arguments)
    assert credentials.reveal(concealed) == arguments


def test_harmless_arguments_travel():
    arguments = {"keys": ["red", "blue"], "num_keys": 3, "max_tokens": 5, "key": "gold", "author": "Ada", "secret": 42}
    arguments |= {"obs_key": "camera_0_rgb_image", "tokenizer": "gpt2", "pad_token": "<pad>", "token_file": "a/b.txt"}
    arguments |= {"api_key": "", "auth": None, "use_auth": True, "password_length": 8, "items": ["token", "coin"]}
    arguments |= {"url": "https://ada@host:8080/a@b?level=2&key=red", "monkey": "x", "can_pass": "walls"}
    assert credentials.conceal(arguments) == arguments


def test_the_owner_needs_no_step_and_anyone_else_is_told_how(run, command, refusal, become, tmp_path, monkeypatch):
    out, shown = run.parent, ""
    for line in [
        ("resume", run, "--frames", 1200, "--trust"),
        ("evaluate", run, "--episodes", 1, "--trust"),
        ("export", run, "-o", out / "demo.json", "--trust"),
        ("export", run, "-o", out / "lane-v0", "--format", "minari", "--trust"),
        ("report", run, "-o", out / "page.html", "--trust"),
        ("inspect", run, "--json"),
    ]:
        become("owner")
        result = command(*line)
        assert result.exit_code == 0, result.stderr
        shown += result.output
    assert (leaks(out), SECRET in shown) == ([], False)
    assert json.loads((out / "demo.json").read_text())["env_kwargs"]["keys"] == 2
    [kept] = leaks(tmp_path / "homes")
    assert (stat.S_IMODE(kept.stat().st_mode), stat.S_IMODE(kept.parent.stat().st_mode)) == (0o600, 0o700)

    become("friend")
    assert "variable GOEXPLORE_SECRET_API_KEY" in refusal("evaluate", run, "--trust")
    monkeypatch.setenv("GOEXPLORE_SECRET_API_KEY", "a wrong guess")
    monkeypatch.setenv("GOEXPLORE_SECRET_LOGIN_URL_PASSWORD", SECRET)
    assert "ValueError: HIDDEN is refused" in refusal("verify", out / "demo.json", "--trust")
    become("friend")
    monkeypatch.setenv("GOEXPLORE_SECRET_API_KEY", SECRET)
    assert command("verify", out / "demo.json", "--trust").exit_code == 0


def test_check_hides_a_secret_that_the_environment_quotes(source, command):
    file = source("""
        def make(api_key):
            class Locked(Lane):
                def step(self, action):
                    raise ValueError(f"{api_key} is refused")

            return Locked()
    """)
    result = command("check", f"{file}:make", "--set", f"env.api_key={SECRET}", "--json")
    assert "HIDDEN is refused" in json.loads(result.stdout)["problem"]
    assert SECRET not in result.stdout + result.stderr


def test_a_job_that_was_stored_with_secrets_in_clear_hands_none_on(run, command, become, tmp_path):
    env_spec = "$.policy.eval_config.env_spec.kwargs"
    for job, column, path in [(run, "settings", "$.env"), (run / "robustify", "counters", env_spec)]:
        with closing(sqlite3.connect(job / "archive.db")) as database, database:
            sql = f"UPDATE t_job SET {column} = json_set({column}, ?, json(?))"
            database.execute(sql, [path, json.dumps(ARGUMENTS)])
    policy = run / "robustify/policy.safetensors"
    weights, notes = load_tensors(policy.read_bytes(), "")
    notes["eval_config"]["env_spec"]["kwargs"] = ARGUMENTS
    description = torch.frombuffer(bytearray(json.dumps({"format": 1} | notes).encode()), dtype=torch.uint8)
    safetensors.torch.save_file(weights | {"notes": description}, policy)  # as release 2 wrote it
    (run / "crash.json").write_text(json.dumps({"env_kwargs": ARGUMENTS}))
    become("upgraded")
    assert len(leaks(run)) == 4

    shown = command("inspect", run, "--json").stdout + command("query", run, "SELECT * FROM run").stdout
    assert SECRET not in shown and shown.count("GOEXPLORE_SECRET_API_KEY") == 2
    goexplore.export(run, tmp_path / "sent/demo.json", trust=True)
    goexplore.report(run, out=tmp_path / "sent/page.html")
    copy = goexplore.copy(run, tmp_path / "sent/copy")
    assert (leaks(tmp_path / "sent"), len(leaks(run))) == ([], 4)
    become("upgraded")
    copied = load_tensors((copy / "robustify/policy.safetensors").read_bytes(), "")[0]
    assert copied.keys() == weights.keys() and all(copied[name].equal(weights[name]) for name in weights)
    assert goexplore.evaluate(copy, episodes=2, trust=True) == goexplore.evaluate(run, episodes=2, trust=True)
    goexplore.resume(run, phase="explore", frames="2k", trust=True)
    assert run / "archive.db" not in leaks(run)


def test_a_comparison_holds_no_secret_and_resumes(source, tmp_path, become):
    def compare(arguments):
        env = f"{source(GUARDED)}:make"
        given = {"seeds": 1, "frames": 100, "workers": 0, "out": tmp_path / "all", "settings": {"env": arguments}}
        return goexplore.compare(environments=[env], methods=["go-explore"], **given)["jobs"]

    [job] = compare(ARGUMENTS)
    assert job["error"] is None
    become("owner on another machine")
    assert compare(ARGUMENTS) == [job]
    assert "HIDDEN is refused" in compare(ARGUMENTS | {"login": {}})[0]["error"]
    assert leaks(tmp_path / "all") == []


@pytest.mark.parametrize("inner", ["", "robustify"])
def test_a_received_folder_contacts_no_server(inner, refusal, tmp_path, monkeypatch):
    folder, chain = tmp_path / "received", "goexplore/Chain-4-v0"
    if inner:
        goexplore.run(chain, out=folder, frames=1)
    (folder / inner).mkdir(exist_ok=True)
    lines = [("inspect",), ("resume",), ("report", "-o", tmp_path / "a.html"), ("copy", "--out", tmp_path / "copy")]
    if not inner:
        lines += [("query", "SELECT 1"), ("verify",), ("robustify",), ("replay", "-o", tmp_path / "a.gif")]
        lines += [("export", "-o", tmp_path / "a.json"), ("shorten", "-o", tmp_path / "a.json")]
    with socket.create_server(("127.0.0.1", 0)) as server:
        pointer = f'host = "127.0.0.1"\nport = "{server.getsockname()[1]}"\nconnect_timeout = "2"\nschema = "job"'
        (folder / inner / "postgres.toml").write_text(pointer)
        (tmp_path / "pgpass").write_text(f"*:*:*:*:{SECRET}\n127.0.0.1:*:*:*:{SECRET}\n")
        monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
        for name, *others in lines:
            assert "--trust" in refusal(name, folder, *others)
        if not inner:
            assert "--trust" in refusal("run", chain, "--from", folder, "--out", tmp_path / "new")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_dataset_holds_no_secret_that_an_environment_was_registered_with(tmp_path, monkeypatch):
    module = types.ModuleType("guarded_lake")
    module.make = lambda token, size: FrozenLakeEnv(map_name=size, is_slippery=False)
    monkeypatch.setitem(sys.modules, "guarded_lake", module)
    spec = EnvSpec("GuardedLake-v0", "guarded_lake:make", max_episode_steps=50, kwargs={"token": SECRET, "size": "4x4"})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    run = goexplore.run(spec.id, out=tmp_path / "out/run", until="score=1")
    dataset = goexplore.export(run, tmp_path / "out/lake-v0", format="minari")
    assert (leaks(tmp_path / "out"), "4x4" in (dataset / "data/metadata.json").read_text()) == ([], True)
