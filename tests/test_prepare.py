"""The driver set-up behind `make demo` and `make test`, with a stand-in for apt."""

import subprocess

import pytest

from tools import prepare

INSTALL = ["apt-get", "install", "-y", "--no-install-recommends", "pocl-opencl-icd"]


@pytest.fixture
def commands(monkeypatch):
    """Records commands instead of running them, on a Debian that has no device until one does."""
    commands = []

    def record(command, check):
        print("(ran a command)")
        commands.append(command)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(prepare.subprocess, "run", record)
    monkeypatch.setattr(prepare.shutil, "which", lambda name: name)
    monkeypatch.setattr(prepare, "has_device", lambda: bool(commands))
    monkeypatch.setattr(prepare, "system_names", lambda: ["ubuntu", "debian"])
    return commands


def test_the_probe_finds_a_device():
    assert prepare.has_device()


def test_the_probe_finds_none_without_a_driver(children_have_no_driver):
    assert not prepare.has_device()


def test_installs_nothing_when_there_is_a_device(commands, monkeypatch):
    monkeypatch.setattr(prepare, "has_device", lambda: True)
    prepare.ensure_driver()
    assert commands == []


@pytest.mark.parametrize(("user", "prefix"), [(0, []), (1000, ["sudo"])])
def test_says_what_it_will_install_first(commands, monkeypatch, capsys, user, prefix):
    monkeypatch.setattr(prepare.os, "geteuid", lambda: user)
    prepare.ensure_driver()
    assert commands[-1] == [*prefix, *INSTALL]
    assert " ".join(commands[-1]) in capsys.readouterr().out.partition("(ran a command)")[0]


@pytest.mark.parametrize(
    ("names", "advice"),
    [(["rocky", "fedora"], "dnf install pocl"), (["other"], "conda-forge pocl")],
)
def test_only_advises_on_other_systems(commands, monkeypatch, names, advice):
    monkeypatch.setattr(prepare, "system_names", lambda: names)
    with pytest.raises(SystemExit, match=advice):
        prepare.ensure_driver()
    assert commands == []
