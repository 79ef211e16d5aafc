import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from leadtime import InputError, LeadtimeError
from leadtime.storage.artifacts import ArtifactDirectory
from leadtime.storage.directory import Directory
from leadtime.storage.filesystem import write_atomically


def test_failed_write_keeps_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    directory = Directory(tmp_path)
    directory.write("checkpoint", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(LeadtimeError, match="No space left"):
        directory.write("checkpoint", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_interrupted_atomic_write_changes_no_file(tmp_path):
    expected = {"out.csv": b"old", "out.csv.part": b"unrelated"}
    for name, content in expected.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out.csv") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


@pytest.mark.parametrize("name", ["run", "../run", "材料 1", "run:1"])
def test_files_round_trip_under_relative_path(tmp_path, monkeypatch, name):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    directory = Directory(name)
    assert directory.list_entries() == [] and not directory.exists("a.gz")
    for file_name in ("a.gz", "b/c", "stale.part"):
        directory.write(file_name, b"content")
    with directory.lock():
        assert (directory.list_entries(), directory.list_files()) == (["a.gz", "b"], ["a.gz", "b/c"])
    assert directory.read("a.gz") == (directory / "b").read("c") == b"content"
    directory.remove("a.gz")
    directory.remove("a.gz")
    with pytest.raises(InputError, match=r"a\.gz: No such file or directory\.$"):
        directory.read("a.gz")
    directory.remove_all()
    assert not (tmp_path / "cwd" / name).exists()


@pytest.mark.slow
def test_lock_is_exclusive_and_released_when_holder_is_killed(tmp_path):
    script = """
import sys
from leadtime.storage.directory import Directory
with Directory(sys.argv[1]).lock():
    input("locked\\n")
"""
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"locked\n"
        with pytest.raises(InputError, match="Another process"), Directory(tmp_path).lock():
            pass
        holder.kill()
    with ArtifactDirectory(tmp_path).lock_unused() as directory:
        assert directory.list_entries() == []


def test_check_unused_rejects_used_directory_and_file(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(InputError, match="leadtime resume"):
        ArtifactDirectory(tmp_path).check_unused()
    with pytest.raises(InputError, match="is a file"):
        ArtifactDirectory(tmp_path / "run.json/below").check_unused()


def test_pickled_and_truncated_arrays_are_rejected(tmp_path):
    np.savez(tmp_path / "pickled.npz", value=np.array([{}], object))
    (tmp_path / "truncated.npz").write_bytes((tmp_path / "pickled.npz").read_bytes()[:50])
    for name in ("pickled.npz", "truncated.npz"):
        with pytest.raises(InputError, match="damaged"):
            ArtifactDirectory(tmp_path).read_arrays(name)


@pytest.mark.parametrize("url", ["s3://key:secret@bucket/run", "s3://bucket/run?key=secret", "ftp://host/run", "s3://"])
def test_invalid_url_is_rejected_without_revealing_credentials(url):
    with pytest.raises(InputError) as error:
        Directory(url)
    assert "secret" not in str(error.value)
