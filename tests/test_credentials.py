"""No credential is stored or shown, in whatever part of a URI it stands."""

import shlex
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BRIEF, cli, command, free_port

from pipeline.errors import UsageError
from pipeline.system.credentials import command_without_passwords, scrubbed, without_password, without_passwords
from pipeline.tracking.store import Store

PLACES = [
    "https://ada:{}@example.test/mlflow",
    "https://{}@example.test",
    "postgresql+psycopg2://ada:{}@[::1]:5432/runs",
    "postgresql://example.test/runs?user=ada&password={}",
    "https://example.test/mlflow;key={}",
    "https://example.test/#{}",
    "mssql+pyodbc:///?odbc_connect=PWD%3D{}",
]
secrets = st.text(":/?#@;&=%'\" \n\\é9x", max_size=6).map(lambda middle: f"Front{middle}Back")


def leaks(text):
    return "front" in str(text).lower() or "back" in str(text).lower()


@pytest.mark.parametrize("place", PLACES)
@given(secrets)
def test_no_part_of_a_secret_survives(place, secret):
    uri = place.format(secret)
    store = Store.at(uri)
    assert not leaks([without_password(uri), str(store), repr(store), store.address, store.command("ui")])
    assert not leaks(without_passwords({"tracking": {"uri": uri}, "others": [uri]}))
    assert not leaks(command_without_passwords(shlex.join(["python", f"+tracking.uri={uri}", "size=8"])))
    assert not leaks(scrubbed(f"cannot reach {uri!r}, as {quote(secret, safe='')}", [uri]))


@pytest.mark.parametrize(
    "word",
    ["http://example.test:5000/mlflow", "sqlite:////home/a@b/what?.db", "databricks://profile", "inputs.a=me@home.csv"],
)
def test_a_word_with_no_credential_stays(word):
    assert without_password(word) == word


def test_the_rest_of_a_command_stays():
    masked = command_without_passwords("python -m pipeline 'tracking.uri=http://host?key=1' out=me@home size=8")
    assert masked == "python -m pipeline 'tracking.uri=http://host?***' out=me@home size=8"


def test_a_pasted_password_is_escaped_and_a_masked_one_is_asked_for():
    assert Store.at("https://ada:a/b?c@example.test/x").uri == "https://ada:a%2Fb%3Fc@example.test/x"
    with pytest.raises(UsageError, match="Put yours in its place"):
        Store.at("https://***@example.test")
    with pytest.raises(UsageError, match="no database or server") as refusal:
        Store.at("ada:FrontBack@example.test")
    assert not leaks(refusal.value)


def test_a_sweep_stores_and_shows_none():
    uri = f"http://ada:Front/Back@127.0.0.1:{free_port()}/?token=Front"
    done = cli(f"size=8 device=cpu {BRIEF} tracking.uri={uri}")
    assert "sync sweep 'tracking.uri=http://***@127.0.0.1" in done.stdout
    stored = [path.read_text(errors="replace") for path in Path("sweep").rglob("*") if path.is_file()]
    assert not [text for text in (done.stdout, done.stderr, *stored) if "Front/" in text or "=Front" in text]
    assert "/Back" not in done.stdout + done.stderr and "%2FBack" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "words",
    ["--cfg job tracking.uri=", "--cfg job executor=ray executor.address=", "tracking.url=", "doctor ", "tile=", "-x="],
)
def test_neither_the_configuration_nor_a_complaint_shows_one(words):
    code, text = command(f"{words}https://ada:Front/Back@example.test?key=Front")
    assert (code == 0) == words.startswith("--cfg") and "Front" not in text and "Back" not in text


def test_a_complaint_about_yaml_does_not_quote_the_line():
    Path("night.yaml").write_text("tracking:\n  uri: [https://ada:FrontBack@example.test\nsize: 8\n")
    code, text = command("experiment=night.yaml")
    assert code == 2 and "line 2, column 8" in text and not leaks(text)
