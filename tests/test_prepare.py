"""The set-up behind `make demo` and `make test`, with a stand-in for apt."""

import subprocess

import pytest

from tools import prepare

INSTALL = ["apt-get", "install", "-y", "--no-install-recommends", "python3.11-dev"]


@pytest.fixture
def commands(monkeypatch):
    """Records commands instead of running them, on a Debian whose Python lacks its headers."""
    commands = []

    def record(command, check):
        print("(ran a command)")
        commands.append(command)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(prepare.subprocess, "run", record)
    monkeypatch.setattr(prepare.shutil, "which", lambda name: name)
    monkeypatch.setattr(prepare.sys, "base_prefix", "/usr")
    monkeypatch.setattr(prepare.venv, "create", lambda *_, **__: None)
    monkeypatch.setattr(prepare, "missing_python_packages", lambda: INSTALL[-1:])
    monkeypatch.setattr(prepare, "system_names", lambda: ["ubuntu", "debian"])
    return commands


def test_a_whole_python_needs_nothing_installed(commands, monkeypatch):
    monkeypatch.setattr(prepare, "missing_python_packages", list)
    prepare.make_environment("unused")
    assert commands == []


@pytest.mark.parametrize(("user", "prefix"), [(0, []), (1000, ["sudo"])])
def test_says_what_it_will_install_first(commands, monkeypatch, capsys, user, prefix):
    monkeypatch.setattr(prepare.os, "geteuid", lambda: user)
    prepare.make_environment("unused")
    assert commands[-1] == [*prefix, *INSTALL]
    assert " ".join(commands[-1]) in capsys.readouterr().out.partition("(ran a command)")[0]


def test_only_advises_on_other_systems(commands, monkeypatch):
    monkeypatch.setattr(prepare, "system_names", lambda: ["rocky", "fedora"])
    with pytest.raises(SystemExit, match="equivalent of python3.11-dev"):
        prepare.make_environment("unused")
    assert commands == []
