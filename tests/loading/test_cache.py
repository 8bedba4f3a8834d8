"""Precompiled networks: reused, never stale, never trusted blindly, and never in the way."""

import contextlib
import fcntl
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.cli_process import cli, failure
from tests.e2e.oracle import Oracle, assert_outputs
from tests.e2e.repositories import EXPLICIT, connect, process_status, publish
from tests.e2e.server_process import BIN, ServerProcess, command, wait_until
from tests.loading.models import MIXED_INPUTS, assert_turns, mixed, turner
from tests.pipelines.models import pipeline
from tests.text import cases
from tests.text.calls import assert_close, embed

STRANGER = 12345
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return turner(tmp_path / "m", 7, mebibytes=3)


@pytest.fixture
def public():
    """A folder that every user can reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        umask = os.umask(0o022)
        yield Path(folder)
        os.umask(umask)


def outcome(server):
    [result] = (
        result
        for result in ("hit", "miss", "unwritable")
        if server.metric("inferry_cache_lookups_total", result=result)
    )
    return result


def serve(model, cache, *flags, turn=7, **options):
    """Checks the answer, and returns what the cache did."""
    with ServerProcess(model, "--cache-dir", cache, *flags, **options) as server:
        with connect(server) as client:
            assert_turns(client, model.name, turn)
        return outcome(server)


def entries(cache):
    return sorted(cache.glob("*.network"))


def rewrite(entry, change):
    content = change(bytearray(entry.read_bytes()))
    entry.unlink()
    entry.write_bytes(content)
    entry.chmod(0o400)


@pytest.mark.parametrize("external", [False, True])
def test_every_way_to_load_gives_the_same_right_answer(tmp_path, cache, external):
    folder = mixed(tmp_path / "m", external=external)
    answers = []
    for place, from_cache in [("none", False), (cache, False), (cache, True)]:
        with ServerProcess(folder, "--cache-dir", place) as server, connect(server) as client:
            answers.append(client.predict("m", MIXED_INPUTS))
            assert ("from the cache" in server.log()) == from_cache
            assert client.describe("m").batchable
    assert_outputs(answers[0], Oracle(tmp_path).run("m", **MIXED_INPUTS))
    assert all(np.array_equal(answer["y"], answers[0]["y"]) for answer in answers)


def test_an_encoder_and_its_int8_form(tmp_path, cache):
    folder = cases.write_model("embedder", tmp_path / "f32")
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/a.txt").write_text("\n".join(" ".join(t.split()) for t in cases.TEXTS))
    flags = ["--calibration", tmp_path / "texts", "--output", tmp_path / "int8", "--tolerance", 1]
    cli("quantize", folder, *flags)
    answers = []
    for hits in (0, 2):
        with ServerProcess(folder, tmp_path / "int8", "--cache-dir", cache) as server:
            assert server.metric("inferry_cache_lookups_total", result="hit") == hits
            assert_close(embed(server, "f32", cases.TEXTS), cases.expected("embedder")["embed"])
            answers.append(embed(server, "int8", cases.TEXTS))
    np.testing.assert_array_equal(*answers)


def test_the_default_is_beside_the_kernel_cache(model, tmp_path):
    cli("compile", model, env={**os.environ, "XDG_CACHE_HOME": str(tmp_path)})
    assert serve(model, tmp_path / "inferry/networks") == "hit"


def test_compile_finds_what_a_server_would_load(tmp_path, cache, start_server):
    models = tmp_path / "models"
    turner(models / "plain", 1)
    shutil.move(turner(tmp_path / "file", 2) / "model.onnx", models / "file.onnx")
    for version in (2, 10):
        publish(models / "versions", version, width=256)
    pipeline(models / "pipe", "plain")
    assert cli("compile", models, "--cache-dir", cache).stdout.count(": compiled") == 3
    again = cli("compile", models / "versions/10", "--cache-dir", cache)
    assert "in the cache already" in again.stdout
    moved = shutil.move(models, tmp_path / "elsewhere")
    server = start_server("--model-repository", moved, "--cache-dir", cache)
    assert server.metric("inferry_cache_lookups_total", result="hit") == 3


def test_compile_goes_on_after_a_failure_and_reports_it(model, tmp_path, cache):
    result = cli("compile", tmp_path / "missing", model, "--cache-dir", cache, status=1)
    assert "missing" in result.stderr
    assert len(entries(cache)) == 1
    assert "no cache" in cli("compile", model, "--cache-dir", "None", status=1).stderr
    blocked = cli("compile", model, "--cache-dir", model / "model.onnx/cache", status=1)
    assert "Not a directory" in blocked.stderr


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
def test_a_file_with_the_same_size_and_time_gets_new_answers(tmp_path, cache, name):
    folder, other = (mixed(tmp_path / p / "m", i, name != "model.onnx") for i, p in enumerate("ab"))
    cli("compile", folder, "--cache-dir", cache)
    before = (folder / name).stat()
    with (folder / name).open("r+b") as file:
        file.write((other / name).read_bytes())
    os.utime(folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (folder / name).stat().st_size == before.st_size
    with ServerProcess(folder, "--cache-dir", cache) as server, connect(server) as client:
        expected = Oracle(tmp_path / "a").run("m", **MIXED_INPUTS)
        assert_outputs(client.predict("m", MIXED_INPUTS), expected)
        assert outcome(server) == "miss"


def test_settings_are_in_the_key(model, cache):
    assert serve(model, cache) == "miss"
    assert serve(model, cache, "--precision", "tf32") == "miss"
    assert serve(model, cache, "--threads", 1) == "hit"
    (model / "inferry.json").write_text("{}")
    assert serve(model, cache) == "miss"


@pytest.mark.parametrize("place", [0, 1 << 20, -200, -40, -30, -1])
def test_a_flipped_byte_is_rebuilt(model, cache, place):
    def flip(content):
        content[place] ^= 0x40
        return content

    cli("compile", model, "--cache-dir", cache)
    rewrite(entries(cache)[0], flip)
    assert [serve(model, cache) for _ in range(2)] == ["miss", "hit"]


@pytest.mark.parametrize("length", [0, 10, 1 << 20, -1])
def test_a_truncated_entry_is_rebuilt(model, cache, length):
    cli("compile", model, "--cache-dir", cache)
    rewrite(entries(cache)[0], lambda content: content[:length])
    assert [serve(model, cache) for _ in range(2)] == ["miss", "hit"]


def test_another_model_s_entry_under_its_name_is_not_used(model, tmp_path, cache):
    cli("compile", model, "--cache-dir", cache)
    cli("compile", turner(tmp_path / "other", 9, 3), "--cache-dir", tmp_path / "cache2")
    entries(tmp_path / "cache2")[0].rename(entries(cache)[0])
    assert serve(model, cache) == "miss"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda entry: entry.chmod(0o466),
        lambda entry: entry.chmod(0o460),
        lambda entry: entry.symlink_to(entry.rename(entry.with_suffix(".moved"))),
        pytest.param(lambda entry: os.chown(entry, STRANGER, STRANGER), marks=as_root),
    ],
    ids=["anyone's", "the group's", "a link", "a stranger's"],
)
def test_what_a_stranger_could_have_written_is_not_used(model, cache, spoil):
    cli("compile", model, "--cache-dir", cache)
    spoil(entries(cache)[0])
    assert [serve(model, cache) for _ in range(2)] == ["miss", "hit"]


@pytest.mark.parametrize(
    ("name", "mode", "expected"),
    [("model.onnx", 0o644, 0o444), ("model.onnx", 0o640, 0o400), (".", 0o750, 0o400)],
)
@pytest.mark.parametrize("when", ["before", "after"])
def test_an_entry_is_no_more_readable_than_its_model(public, cache, name, mode, expected, when):
    model = turner(public / "m", 7)
    if when == "after":
        cli("compile", model, "--cache-dir", cache)
    (model / name).chmod(mode)
    cli("compile", model, "--cache-dir", cache)
    assert stat.S_IMODE(entries(cache)[0].stat().st_mode) == expected


@as_root
def test_root_compiles_and_another_user_serves_from_a_read_only_cache(public):
    model, cache = turner(public / "m", 7), public / "cache"
    program = shutil.copy(BIN / "inferry-server", public)
    user = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]
    cache.mkdir()
    assert serve(model, cache, launcher=user, program=program) == "unwritable"
    cli("compile", model, "--cache-dir", cache)
    assert serve(model, cache, launcher=user, program=program) == "hit"


@pytest.mark.parametrize("place", ["none", "new", "filled"])
def test_a_loaded_model_needs_neither_its_files_nor_its_entry(tmp_path, cache, start_server, place):
    folder = mixed(tmp_path / "m")
    expected = Oracle(tmp_path).run("m", **MIXED_INPUTS)
    if place == "filled":
        cli("compile", folder, "--cache-dir", cache)
    server = start_server(folder, "--cache-dir", "none" if place == "none" else cache)
    shutil.rmtree(cache, ignore_errors=True)
    (folder / "model.onnx").write_bytes(b"gone")
    with connect(server) as client:
        assert_outputs(client.predict("m", MIXED_INPUTS), expected)


@contextlib.contextmanager
def small_disk(folder, size):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("this process may not mount a file system")
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


def test_a_full_disk_only_costs_time(model, cache):
    with small_disk(cache, "2m"):
        assert serve(model, cache) == "unwritable"
        assert not list(cache.iterdir())


def test_a_limit_on_files_only_costs_time(model, cache):
    assert serve(model, cache, launcher=["prlimit", "--fsize=1000000"]) == "unwritable"


def test_the_oldest_entries_make_room_and_other_files_stay(tmp_path, cache):
    cache.mkdir()
    (cache / "mine.network").write_bytes(bytes(5 << 20))
    a, b, c = (turner(tmp_path / name, 7 + i, 3) for i, name in enumerate("abc"))
    bound = ["--cache-dir", cache, "--cache-size", "7MiB"]
    for model in (a, b, a, c):
        cli("compile", model, *bound)
    again = cli("compile", a, c, b, *bound).stdout
    assert ["already" in line for line in again.splitlines()] == [True, True, False]
    assert len(entries(cache)) == 3
    assert serve(turner(tmp_path / "large", 7, 8), cache, "--cache-size", "7MiB") == "unwritable"
    assert len(entries(cache)) == 3


def test_the_oldest_of_too_many_entries_go_however_small(model, cache):
    cache.mkdir()
    files = [cache / f"{i:032x}.network" for i in range(50_000)]
    for file in files:
        file.touch()
    # Down to 45,000, with the new one.
    oldest = files[7:5008]
    for file in oldest:
        os.utime(file, (1, 1))
    cli("compile", model, "--cache-dir", cache)
    assert [file for file in files if not file.exists()] == oldest
    assert "already" in cli("compile", model, "--cache-dir", cache).stdout


def test_entries_that_cannot_be_deleted_are_named_as_the_cause(model, cache):
    for i in range(50_000):
        (cache / f"{i:032x}.network").mkdir(parents=True)
    assert "cannot be deleted" in failure("compile", model, "--cache-dir", cache)


def test_no_entry_goes_while_another_writer_takes_all_the_room(tmp_path, cache):
    bound = ["--cache-dir", cache, "--cache-size", "7MiB"]
    cli("compile", turner(tmp_path / "a", 7, 3), *bound)
    (kept,) = entries(cache)
    with open(cache / f"{0:032x}.draft", "wb") as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        draft.truncate(6 << 20)
        assert "no room" in failure("compile", turner(tmp_path / "b", 8, 3), *bound)
    assert entries(cache) == [kept]


def test_kill_9_during_a_write_leaves_no_entry_and_no_litter(tmp_path, cache):
    model = turner(tmp_path / "m", 7, mebibytes=64)

    def is_killed_in_time():
        shutil.rmtree(cache, ignore_errors=True)
        with subprocess.Popen(
            command(model, "--cache-dir", cache), stderr=subprocess.PIPE
        ) as server:
            while not any(cache.glob("*")):
                assert server.poll() is None
            server.send_signal(signal.SIGKILL)
        return any(cache.glob("*.draft"))

    wait_until(is_killed_in_time)
    assert not entries(cache)
    assert [serve(model, cache) for _ in range(2)] == ["miss", "hit"]
    assert list(cache.iterdir()) == entries(cache)


def test_servers_race_for_one_entry(tmp_path, cache):
    model = turner(tmp_path / "m", 7, mebibytes=32)
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda _: serve(model, cache), range(4)))
    assert set(outcomes) <= {"hit", "miss"}
    assert len(list(cache.iterdir())) == 1
    assert serve(model, cache) == "hit"


def test_mapped_weights_are_shared_and_count_in_the_ledger(tmp_path, cache, start_server):
    turner(tmp_path / "models/m", 7, mebibytes=48)
    server = start_server(
        "--model-repository", tmp_path / "models", *EXPLICIT, "--cache-dir", cache
    )
    mapped = lambda: process_status(server, "RssFile") + process_status(server, "RssShmem")  # noqa: E731
    before = mapped()
    with connect(server) as client:
        client.load("m")
        assert mapped() - before > 48 << 10
        assert 48 << 20 < server.metric("inferry_memory_used_bytes", kind="weights") < 50 << 20
        client.unload("m")
    wait_until(lambda: server.metric("inferry_memory_used_bytes", kind="weights") < 1 << 20)
