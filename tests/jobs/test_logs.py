"""What a scheduler and a log collector see of the command, run as a process of its own."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from resources import ndjson, patient
from stream_builders import treated
from web_builders import free_port

SECRET, NAME = "correct-horse-battery", "Wanda Maximoff"
# Adds a command that does whatever its argument says.
PROGRAM = """
import logging, os, signal, sys, time, warnings
from oncorisk.jobs import cli, logs
from oncorisk.jobs.progress import say, stage

@cli.app.command()
def do(code: str):
    exec(code)

cli.main()
"""


def start(folder, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, "--workspace", folder / "site", *map(str, arguments)],
        env=os.environ | {"ONCORISK_LOG_FORMAT": "json", "NAME": NAME} | environment,
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    log = process.communicate(timeout=300)[1]
    assert SECRET not in log
    assert NAME not in log
    *lines, last = map(json.loads, log.splitlines())
    assert all({"time", "level", "event"} <= line.keys() for line in lines)
    assert (last["event"], last["exit_code"]) == ("exit", process.returncode)
    return process.returncode, lines


def test_every_line_is_an_object_and_an_internal_error_keeps_its_text(tmp_path):
    code = """
logs.name_run("r1")
with stage("Scoring"):
    say("two\\nlines")
print("a library's own line", file=sys.stderr)
warnings.warn("deprecated")
logging.getLogger("library").error("cannot use %s", os.environ["NAME"])
try:
    {}[os.environ["NAME"]]
except KeyError as error:
    raise RuntimeError(f'File "/on/worker.py", line 7, in decode\\n{error}')
"""
    exit_code, lines = finish(start(tmp_path, "do", code))
    events = ["stage_started", "message", "stage", "output", "log", "log", "error"]
    assert (exit_code, [line["event"] for line in lines]) == (1, events)
    assert {(line["command"], line["run_id"]) for line in lines} == {("do", "r1")}
    assert (lines[2]["stage"], lines[2]["seconds"] >= 0) == ("Scoring", True)
    assert all(part in lines[-1]["traceback"] for part in ("KeyError", "RuntimeError", "worker.py"))


@pytest.mark.parametrize("debug", [[], ["--debug"]])
def test_plain_text_shows_an_error_s_text_only_when_asked(tmp_path, debug):
    process = start(tmp_path, "--log-format", "text", *debug, "do", "{}[os.environ['NAME']]")
    log = process.communicate(timeout=300)[1]
    assert (process.returncode, log.startswith("Traceback"), NAME in log) == (1, True, bool(debug))


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--no-such-option"], 2, "No such option"),
        (["do", "os.write(os.open('/dev/full', os.O_WRONLY), b'x')"], 1, "disk is full"),
        (
            ["do", "raise Exception('Generic LocalFileSystem error: No space left on device')"],
            1,
            "disk is full",
        ),
    ],
)
def test_a_failure_is_one_line_that_names_its_cause(tmp_path, arguments, code, words):
    exit_code, (line,) = finish(start(tmp_path, *arguments))
    assert (exit_code, words in line["message"], "traceback" in line) == (code, True, False)


def test_sigterm_is_the_cause_even_if_the_cleaning_up_fails(tmp_path):
    code = "try:\n os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)\nfinally:\n raise ConnectionError"
    assert finish(start(tmp_path, "do", code)) == (143, [])


def test_an_unreachable_warehouse_is_worth_a_retry_and_keeps_its_password(tmp_path):
    url = f"postgresql://oncorisk:{SECRET}@127.0.0.1:{free_port()}/oncorisk"
    code, (line,) = finish(start(tmp_path, "status", ONCORISK_WAREHOUSE__URL=url))
    assert (code, "PostgreSQL" in line["message"]) == (1, True)


def test_a_secret_in_a_bad_setting_is_not_repeated(tmp_path):
    settings = {f"ONCORISK_{name}": SECRET for name in ("KAFKA__PASSWORD", "PULL__KEYY", "WAREHOUSE__URL")}
    code, (line,) = finish(start(tmp_path, "status", **settings))
    assert (code, "pull.keyy" in line["message"]) == (2, True)


def test_a_pull_key_that_cannot_be_used_is_not_repeated(tmp_path):
    settings = {"ONCORISK_PULL__CLIENT_ID": "us", "ONCORISK_PULL__KEY": SECRET}
    settings["ONCORISK_PULL__URL"] = f"http://127.0.0.1:{free_port()}/fhir"
    code, (line,) = finish(start(tmp_path, "pull", **settings))
    assert (code, "key" in line["message"]) == (2, True)


@pytest.mark.services
def test_a_night_logs_its_run_and_nothing_of_its_patients(tmp_path):
    named = patient("p1", name=[{"text": NAME}])
    (tmp_path / "in.ndjson").write_bytes(ndjson([named, *treated()[1:]]) + f'{{"name": "{NAME}"\n'.encode())
    secrets = {"ONCORISK_KAFKA__USER": "reader", "ONCORISK_KAFKA__PASSWORD": SECRET}
    code, lines = finish(start(tmp_path, "run", "in.ndjson", "--accept-changes", **secrets))
    stages = {line["stage"]: line for line in lines if line["event"] == "stage"}
    assert (code, "run_id" in stages["Starting Spark"], "run_id" in stages["Publishing"]) == (0, False, True)


@pytest.mark.services
def test_the_server_logs_objects_too(tmp_path):
    process = start(tmp_path, "serve", "--port", port := free_port())
    while "Serving on" not in json.loads(process.stderr.readline())["message"]:
        pass
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{NAME}\r\n\r\n".encode())
        assert b"400" in connection.recv(100)
    process.send_signal(signal.SIGTERM)
    code, lines = finish(process)
    assert (code, [line["logger"] for line in lines]) == (0, ["uvicorn.error"])
