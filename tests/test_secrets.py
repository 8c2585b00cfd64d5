"""What is redacted and what stays. Every secret here is made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_server.text.redact import MARKER, redact

KEY = "q7Lw2" + "Zr9Tk4Vb8Nc1Xy6"
PASSWORDS = [
    "Birch#Gr0ve",
    "/x9Qz+Lm2/Vt8Kp3=",
    "*7fern&Moss",
    "%Tz4(q)!w",
    "p4;ss,w'rd9",
    "$ilv3r^Fox",
    "{9x}Kq~2",
]
KEYS = [KEY, f"/{KEY}+a/B=", "9f8e7d6c" * 4, f"-{KEY}_"]
LAYOUTS = [
    "{name}={value}",
    "export {name}={value} && make",
    '{name} = "{value}"',
    '{{"{name}": "{value}", "port": 5432}}',
    '{{\\"{name}\\": \\"{value}\\"}}',
    "db:\n  {name}: {value}\n  port: 5432",
    "{name}: |\n  {value}\n",
    "<{name}>{value}</{name}>",
    '<add key="{name}" value="{value}" />',
    "- name: {name}\n  value: {value}",
    '{name}: str = "{value}"',
    '{name}: SecretStr | None = SecretStr("{value}")',
    'const {name}: &str = "{value}";',
    'var {name} string = "{value}"',
    '{name} := "{value}"',
    'os.environ["{name}"] = "{value}"',
    "'{name}' => \"{value}\",",
    'os.getenv("{name}", "{value}")',
    "Server=db;{name}={value};Initial Catalog=shop",
    "tool --{name} {value} --verbose",
    "**{name}:** {value}",
    "**{name}**: `{value}`",
    "| `{name}` | {value} |",
    "The {name} for staging is {value}.",
]
PASSWORD_NAMES = ["password", "Pwd", "DB_PASSWORD_PROD", "PGPASSWORD", "smtpPass", "db.password"]
KEY_NAMES = ["api_key", "STRIPE_KEY", "clientSecret", "x-api-key", "GITHUB_TOKEN_2", "SECRET_KEY_BASE"]
OTHER_SECRETS = [
    "docker login -u ci -p {} registry.example.com",
    "helm registry login example.com \\\n  -p '{}'",
    "sshpass -p {} ssh host",
    "redis-cli -h cache -a {} ping",
    "mysql -u root -p{} shop",
    "CREATE USER app IDENTIFIED BY '{}';",
    "ALTER ROLE app PASSWORD '{}';",
    "ENV DB_PASSWORD {}",
    "machine example.com login me password {}",
    "İİİ password: {}",
]
NO_SECRETS = [
    "GOOGLE_APPLICATION_CREDENTIALS=service-account.json",
    "DB_PASSWORD_FILE=/run/secrets/db and API_KEY=~/.config/shop/key2 and PWD=/home/dev/shop",
    "private_key: certs/server-2025.pem",
    "existingSecret: postgres-creds-v2",
    'secretName: tls-2025, secret: "postgres-creds-v2"',
    "The design token is color-primary-500",
    "token: spacing.inline.2xl",
    "login(password=hashed)",
    "connect(user=name, password=pw_hash, token=token2)",
    "login(\n    user=name,\n    password=hashed\n)",
    "class Login:\n    password: SecretStr\n    token: bytes",
    "SSH_KEY=id_ed25519_deploy PRIVATE_KEY=keys/deploy_key PASSWORD_HASHER=bcrypt",
    "password = settings.database.password",
    "password: z.string().min(8)",
    "const apiKey = await loadKey(config)",
    "key: Uint8Array, password: string, token: Optional[str] = None",
    "TOKEN_SERVICE_PORT=8443 PASSWORD_MIN_LENGTH=1024 secret-store:8200",
    "docker run -p 8080:80 app; ssh -p 2222 host; mysql -p shop",
    "echo $PASS | docker login -u ci --password-stdin; docker login -p $REGISTRY_PASSWORD",
    "CACHE_KEY=orders-2025-v3 SORT_KEY=created_at STORAGE_KEY=shop-cart-v2",
    "The cache key is 3f2a9c81d4e5b6a7f8091a2b3c4d5e6f70819a2b",
    'Pass `onRun={handleRun}` on, pass `retries=limit2` too: <Card icon="key" iconType="regular">',
    "--- PASS: TestOrders2 (0.01s)",
    "src/auth/password.ts:120:14 fails",
    '{"password": "Password is too short"}',
    "Use the --password flag. The password is hashed, and the token is 256-bit.",
    "API_KEY=<your key> PASSWORD=${DB_PASSWORD} secret: {{ vault.secret }}",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_labelled_secret_goes_and_the_rest_stays(layout):
    for names, secrets in ((PASSWORD_NAMES, PASSWORDS), (KEY_NAMES, KEYS)):
        for name in names:
            for secret in secrets:
                assert redact(layout.format(name=name, value=secret)) == layout.format(
                    name=name, value=MARKER
                )


@pytest.mark.parametrize("layout", OTHER_SECRETS)
def test_a_password_in_a_command_goes(layout):
    assert redact(layout.format(PASSWORDS[0])) == layout.format(MARKER)


@pytest.mark.parametrize("secret", ["sunshine", "Birch.Grove", "Birch(Gr0ve)", "ADMIN_2024", "Grüße123"])
def test_a_password_may_look_like_a_word_or_like_code(secret):
    for layout in ("DB_PASSWORD={}", "<password>{}</password><user>app</user>", "password = '{}'"):
        assert redact(layout.format(secret)) == layout.format(MARKER)


@pytest.mark.parametrize("text", NO_SECRETS)
def test_names_places_and_prose_stay(text):
    assert redact(text) == text


@given(
    st.lists(st.sampled_from([*LAYOUTS, *OTHER_SECRETS, *NO_SECRETS, *PASSWORDS, *KEY_NAMES, *"=:'\" \n"]))
)
def test_redacting_twice_changes_nothing(pieces):
    once = redact("".join(pieces).replace("{name}", "password").replace("{value}", KEY))
    assert redact(once) == once


def test_remember_stores_no_secret_and_keeps_names_apart(box):
    text = "\n".join(layout.format(name="DB_PASSWORD_PROD", value=KEY) for layout in LAYOUTS)
    assert box.json("remember", text)["redacted"]
    assert KEY.lower().encode() not in box.stored_bytes().lower()
    for token in ("color-primary-500", "color-danger-700"):
        stored = box.json("remember", f"The design token is {token}")
        assert token in stored["text"] and not stored["reinforced"]
