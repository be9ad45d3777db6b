"""The files in deploy/, and the programs that `.ci/install-validators` installs to check them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
VALIDATORS = Path(sys.prefix, "services/validators")


def validator(name):
    found = [*VALIDATORS.glob(f"*/bin/{name}"), *VALIDATORS.glob(f"kuberay/{name}")]
    assert found, "Run .ci/install-validators."
    return found[0]


def attempt(*command, **options):
    """Return the exit code and all that was printed."""
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **options,
    )
    return result.returncode, result.stdout


def succeed(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result.stdout


def broken(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def image_environment():
    """The variables that the Dockerfile's last stage sets."""
    stage = (DEPLOY / "image/Dockerfile").read_text().replace("\\\n", "").rsplit("\nFROM ", 1)[1]
    return dict(
        word.split("=", 1) for line in re.findall("^ENV (.*)", stage, re.M) for word in shlex.split(line)
    )


def require_accepted(arguments, environment, monkeypatch):
    """Fail unless the real command line and the real settings take these. Nothing is run."""
    import typer

    from oncorisk.core.settings import Settings
    from oncorisk.jobs.cli import app

    command = typer.main.get_command(app)
    ours = {name: value for name, value in environment.items() if name.startswith("ONCORISK_")}
    known = {each.envvar for each in command.params} | {
        f"ONCORISK_{name.upper()}" for name in Settings.model_fields
    }
    # The settings refuse an unknown name within a section, but pass over an unknown section.
    unknown = {name.split("__")[0] for name in ours} - known
    assert not unknown, unknown
    with monkeypatch.context() as patch:
        for name, value in ours.items():
            patch.setenv(name, value)
        Settings()
        context = command.make_context("oncorisk", list(arguments))
        words = [*context._protected_args, *context.args]
        _, subcommand, rest = command.resolve_command(context, words)
        subcommand.make_context(words[0], rest, parent=context)
