"""Credentials are found by content, and code that only speaks of them is left alone."""

import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.base.credentials import REDACTED, redact
from modelyard.base.settings import new_token
from tests.support.deployment import ROOT

# Made here, so that this file holds nothing that a scanner would report.
RANDOM = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=40))
WEAK = "swordfish"
PEM = "-----{} OPENSSH PRIVATE KEY-----"

# Each is a file's name and its text, in which § stands for the credential.
SETTINGS = [
    ("notes.txt", "# staging\nDEBUG=1\nexport DB_PASSWORD='§'\n"),
    ("notes.md", "DEBUG=1\r\nSTRIPE_KEY=§\r\n"),
    (".mcp.json", '{"mcpServers": {"a": {"env": {"GITHUB_TOKEN": "§"}}}}'),
    (".mcp.json", '{"headers": {"Authorization": "Bearer §"}}'),
    (".mcp.json", '{"args": [\n  "--api-key",\n  "§"\n]}'),
    (".mcp.json", '{"args": ["--header", "X-Api-Key: §"]}'),
    (".mcp.json", '{"url": "https://mcp.test/sse?apiKey=§&lang=en"}'),
    ("copy.js", '{\n  "primaryApiKey": "§"\n}'),
    ("config.toml", '[providers.acme]\nheaders = { "x-api-key" = "§" }'),
    ("config.toml", 'env = { HTTPS_PROXY = "http://ada:§@proxy.test:3128" }'),
    ("app.json", '{"password": " § "}'),
    ("app.ini", "[database]\npassword = § ; rotated\n"),
    ("pod.yaml", "env:\n  - name: API_TOKEN\n    value: §\n"),
    ("cluster", "users:\n- user:\n    token: §\n"),
    ("web.config", '<add name="db" connectionString="Server=a;Password=§;Timeout=5"/>'),
    ("settings.xml", "<server><password>§</password></server>"),
    ("npm", "//registry.test/:_authToken=§"),
    ("net", "machine a.test\n  login ada\n  password §\n"),
    ("pg", "db.test:5432:shop:ada:§\n"),
    ("Dockerfile", "ENV CLIENT_SECRET=§\n"),
    ("Dockerfile", "ENV CLIENT_SECRET §\n"),
    ("logins.csv", 'name,url,password,note\r\n,"a,b",§,\r\nwiki,,"§",old\r\n'),
    ("logins.csv", "Our logins\n\nUser; Password\nada; §\n"),
    ("app.yaml", "password: >-\n  §\n"),
    ("app.json", '{"apiKeys": ["§"]}'),
    ("backup.sh", "curl -s -u ada:§ https://a.test\nmysqldump -u ada -p§ shop"),
    ("wp-config.php", "define( 'DB_PASSWORD', '§' );"),
    ("settings.py", "DATABASES = {'default': {'PASSWORD': '§'}}"),
]
ANYWHERE = [
    ("app.py", 'client = Client(api_key="§")'),
    ("app.py", 'key = os.getenv("API_KEY", "§")'),
    ("app.ts", 'login("ghp_§")'),
    ("app.go", 'const apiToken string = "sk-or-v1-§"'),
    ("README.md", "Run `curl -H 'Authorization: Bearer §' api.test`."),
    ("id", f"{PEM.format('BEGIN')}\n§\n§\n{PEM.format('END')}\n"),
    ("gcp.json", f'{{"a": "{PEM.format("BEGIN")}\\n§\\n{PEM.format("END")}\\n"}}'),
    ("app.rs", 'const API_KEY: &str = "§";'),
    ("wifi.h", '#define WIFI_PASSWORD "§"'),
    ("init.sql", "CREATE USER shop WITH PASSWORD '§';"),
    ("old-env", "SEARCH=§"),
    ("pasted", "§\n"),
]
HARMLESS = [
    ("app.py", 'api_key = os.environ["API_KEY"]\nlogin(password=password, token="test-token")'),
    ("app.py", "def sign(private_key: Ed25519PrivateKey, token: str | None = None): ..."),
    ("app.py", 'CACHE_KEY = "user-profile-v2"\nPASSWORD_FIELD = "password"'),
    ("app.py", f'HEADER = "{PEM.format("BEGIN")}"\nFOOTER = "{PEM.format("END")}"'),
    ("Keys.java", f'pem.replace("{PEM.format("BEGIN")}", ""); new PKCS8EncodedKeySpec(der);'),
    ("app.ts", "const url = `postgres://${user}:${password}@db/shop`; const re = /sk-\\w{20}/"),
    ("run.sh", 'TOKEN=$(cat "$file")\ncurl -H "Authorization: Bearer $TOKEN" --token "$TOKEN"'),
    ("ci.yml", "permissions:\n  id-token: write\nenv:\n  TOKEN: ${{ secrets.TOKEN }}"),
    ("compose.yml", "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?missing}"),
    ("values.yaml", "existingSecret: shop-database\nkey: app.kubernetes.io/name"),
    ("config.toml", 'api_key_env = "ACME_KEY"\nmax_tokens = 32000000'),
    (".env.example", "API_KEY=\nTOKEN=your-token-here\nSECRET=<secret>\nTLS_KEY=/etc/tls/key.pem"),
    ("de.json", '{"password": "Passwort", "forgotPassword": "Passwort vergessen?"}'),
    ("package.json", '{"jsonwebtoken": "^9.0.2", "cookie": "10.11.12"}'),
    ("needs.txt", "Password: minimum 12 characters.\nToken: expiring after one hour."),
    ("bin/deploy", "#!/usr/bin/env python3\ntoken = next_token"),
    ("words.csv", "token,count\nunderstanding,12\n"),
    ("gl.h", "#define GL_STENCIL_PASS_DEPTH_PASS 0x0B96"),
    ("kernel.cu", "int token = best_index;"),
    ("a.ipynb", '{"cells": [{"source": ["next_token = logits_argmax"]}]}'),
    ("main.tf", "password = random_password.db_1.result"),
    ("ci.yml", "env:\n  CACHE_KEY: node-modules"),
    ("build.log", "SyntaxError: Unexpected token: punctuation"),
    ("ja.json", '{"password": "パスワード", "FORGOT_PASSWORD": "Forgot password?"}'),
    ("tests/test_login.py", 'login(password="hunter22")'),
    ("REVISION", "8c6a94c0d1e2f3a4b5c6d7e8f9a0b1c2d3e4f5a6\n"),
]


@pytest.mark.parametrize(
    ("name", "template", "credential"),
    [
        *((*each, credential) for each in SETTINGS for credential in (WEAK, RANDOM)),
        *((*each, RANDOM) for each in ANYWHERE),
    ],
)
def test_a_credential_is_replaced_and_nothing_else_is(name, template, credential):
    expected = template.replace("ghp_", "").replace("sk-or-v1-", "").replace("§", REDACTED)
    assert redact(template.replace("§", credential), name).text == expected


def test_a_weak_password_in_code_is_replaced():
    assert redact("connect(password='Summer24')", "db.py").text == f"connect(password='{REDACTED}')"


@pytest.mark.parametrize("template", ["define('NONCE_SALT', '§');", "SECRET_KEY = '§'"])
def test_a_generated_key_is_replaced_though_it_resembles_a_template(template):
    key = f"{RANDOM}$(!# <a>@%^"
    assert redact(template.replace("§", key), "a.php").text == template.replace("§", REDACTED)


def test_modelyards_own_token_is_known_anywhere():
    assert redact(f"Ada's is {new_token()}.", "notes.md").text == f"Ada's is {REDACTED}."


@pytest.mark.parametrize(("name", "text"), HARMLESS)
def test_what_only_mentions_credentials_is_unchanged(name, text):
    assert redact(text, name).text == text


def test_this_projects_source_and_docs_are_unchanged():
    patterns = ("shared/**/*.py", "shared/**/*.toml", "services/**/*.py", "deploy/**/*.y*ml")
    files = [file for each in (*patterns, "docs/*.md") for file in ROOT.glob(each)]
    assert len(files) > 200
    assert [file for file in files if redact(file.read_text(), file.name).lines] == []


PIECES = [text for _, text in SETTINGS + ANYWHERE + HARMLESS] + ["\n", "\r\n", " ", '"', "=", "é"]


@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(["a.py", "a.yaml", None]))
def test_lines_keep_their_numbers_and_the_changed_ones_are_named(pieces, name):
    text = "".join(pieces).replace("§", RANDOM)
    redaction = redact(text, name)
    pairs = enumerate(zip(text.split("\n"), redaction.text.split("\n"), strict=True), 1)
    assert redaction.lines == tuple(line for line, (old, new) in pairs if old != new)


@pytest.mark.parametrize(
    "piece", ["a", "key=", "token: '", "://a:", "--key ", "sk-", "eyJ", "<a>", PEM.format("BEGIN")]
)
def test_a_file_that_repeats_half_a_pattern_is_read_to_its_end(piece):
    text = piece * (100_000 // len(piece)) + f"\nTOKEN={RANDOM}"
    assert RANDOM not in redact(text, "a.txt").text
