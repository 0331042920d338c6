"""Installs are found through links, shims and first lines, and the folders around them are not granted."""

import os

import pytest

from lockgate.sandbox.programs.toolchain import rustup_home, toolchain


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path.resolve()))
    return tmp_path.resolve()


def put(path, text="#!/bin/sh\n", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def found(home, names, *folders):
    paths = toolchain(names, ":".join(str(home / folder) for folder in folders))
    return {path.removeprefix(f"{home}/") for path in paths}


def test_an_npm_command_brings_its_packages_and_its_node(home):
    put(home / ".nvm/versions/node/v22/bin/node", "\x7fELF")
    put(home / ".nvm/.npmrc", "token", 0o600)
    link(home / "app/node_modules/.bin/serve", put(home / "app/node_modules/serve/cli.js", "#!/usr/bin/env -S node -x"))
    paths = found(home, ["serve"], "app/node_modules/.bin", ".nvm/versions/node/v22/bin")
    assert paths == {"app/node_modules", ".nvm/versions/node/v22/bin"}


def test_rustup_brings_its_toolchains_and_not_cargos_credentials(home):
    link(home / ".cargo/bin/cargo", put(home / ".cargo/bin/rustup", "\x7fELF"))
    for file in (".cargo/credentials.toml", ".rustup/settings.toml", ".rustup/toolchains/stable/bin/rustc"):
        put(home / file, "", 0o644)
    assert found(home, ["cargo"], ".cargo/bin") >= {".cargo/bin", ".rustup/settings.toml", ".rustup/toolchains"}
    granted = toolchain(["cargo"], str(home / ".cargo/bin"))
    assert rustup_home(granted) == str(home / ".rustup") and rustup_home(()) is None
    assert not {str(home / ".cargo"), str(home / ".cargo/credentials.toml")} & set(granted)


def test_a_uv_tool_brings_its_venv_and_interpreter_and_not_the_rest_of_local(home):
    python, venv = home / ".local/share/uv/python/3", home / ".local/share/uv/tools/t"
    link(venv / "bin/python", put(python / "bin/python3", "\x7fELF"))
    for file in (python / "lib/os.py", venv / "lib/t.py", venv / "pyvenv.cfg", home / ".local/lib/other"):
        put(file, "", 0o644)
    link(home / ".local/bin/t", put(venv / "bin/t", f"#!{venv}/bin/python\n"))
    expected = {"python/3/bin", "python/3/lib", "tools/t/bin", "tools/t/lib", "tools/t/pyvenv.cfg"}
    assert found(home, [], ".local/bin") == {f".local/share/uv/{path}" for path in expected}


def test_shims_bring_their_manager(home):
    for name in ("shims/python", "libexec/pyenv", "versions/3/bin/python", "sources/private"):
        put(home / ".pyenv" / name)
    assert found(home, ["python"], ".pyenv/shims") == {".pyenv/shims", ".pyenv/libexec", ".pyenv/versions"}


def test_a_planted_link_or_first_line_grants_no_private_file(home):
    key = put(home / ".ssh/key", "private", 0o700)
    link(home / "project/bin/key", key)
    link(home / "project/bin/loop", "loop")
    link(home / "project/lib", key.parent)
    put(home / "project/bin/script", f"#!{key}\n")
    assert found(home, [], "project/bin") == {"project/bin"}


def test_the_system_the_home_folder_and_what_is_missing_are_left_out(home):
    put(home / "script")
    assert toolchain([], f"/usr/bin:{home}:.::/no/such/folder") == ()
    assert toolchain(["sh", "no-such-command"], "/usr/bin:/bin") == ()


def test_a_fifo_in_an_install_blocks_nothing(home):
    put(home / "env/bin/python")
    for name in ("env/pyvenv.cfg", "env/bin/pipe"):
        os.mkfifo(home / name, 0o755)
    assert "env/bin" in found(home, ["python", "pipe"], "env/bin")


def test_a_planted_fifo_is_not_even_read(home):
    put(home / "env/bin/python")
    os.mkfifo(home / "env/pyvenv.cfg")
    with open(home / "env/pyvenv.cfg", "r+b", buffering=0) as fifo:
        fifo.write(f"home = {put(home / 'base/bin/python3').parent}\n".encode())
        assert found(home, ["python"], "env/bin") == {"env/bin", "env/pyvenv.cfg"}


def test_a_venv_of_copies_brings_its_base(home):
    put(home / "env/bin/python")
    put(home / "env/pyvenv.cfg", f"home = {put(home / 'base/bin/python3').parent}\n", 0o644)
    assert found(home, ["python"], "env/bin") == {"env/bin", "env/pyvenv.cfg", "base/bin"}


def test_a_long_chain_of_first_lines_is_followed(home):
    for number in range(520):
        put(home / f"env/bin/{number}", f"#!{home}/env/bin/{number + 1}\n")
    assert found(home, ["0"], "env/bin") == {"env/bin"}


def test_only_a_whole_name_counts_as_node_modules(home):
    put(home / "node_modules/private")
    put(home / "node_modules_old/node_modules/.bin/serve")
    assert found(home, ["serve"], "node_modules_old/node_modules/.bin") == {"node_modules_old/node_modules"}
