"""No credential is stored or shown, in whatever part of a URI it stands."""

import shlex
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
