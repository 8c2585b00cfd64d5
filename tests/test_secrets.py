"""What is redacted and what stays. Every secret here is made up."""

import random
import re
import string
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_server.clients.claude_code.tool_calls import passages_in
from memory_server.text.secrets.redact import MARKER, redact, secrets_in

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
    '{{"name":"{name}","value":"{value}"}}',
    'process.env.{name} || "{value}"',
    'os.getenv("{name}") or "{value}"',
    "{name}:\n{value}",
    'variable "{name}" {{\n  type    = string\n  default = "{value}"\n}}',
    "| user | {name} | port |\n|---|:--|---|\n| app1 | `{value}` | 80 |\n| app2 | {value} | 81 |",
    "\x1b[32m{name}\x1b[0m=\x1b[1m{value}\x1b[0m",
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
    "echo {} | docker login -u a --password-stdin",
    "gh secret set API_TOKEN --body {}",
    "app:{}@tcp(db:3306)/app",
    'get(url, auth=("admin","{}"))',
    "Cookie: theme=solarized2; session={}; lang=en",
]
SECRETS_LIKE_NAMES = {
    "Server=x;Password={};": ["mapleTree7", "sunshine", "Maple Tr34s"],
    "mysql --password={}": ["tigerLily9", "tigerLily"],
    "password: {}": ["superSecret1", "correctHorseBattery", "Tr0ub4dor.js"],
    "The password is {}": ["adminPass1"],
    'password="{}"': ["p@ss.key", "Winter is coming 42", "yourMom123!"],
    "redis://:{}@h": ["examplePw9x"],
    "secret: {}": ["Falcon-Maple-2931"],
    "CACHE_SECRET={}": [KEY, "sunshine"],
    'API_TOKEN="{}"': ["Winter is coming 42"],
    "PAGE_TOKEN={}": [KEY],
    "pull_secret: {}": [KEY],
    "GITHUB_PAT={}": [KEY],
    'os.environ.setdefault("API_KEY", "{}")': ["MapleTr34sXq9"],
}
NO_SECRETS = [
    "password: bcrypt",
    "auth_token: OAuth2Token",
    "pull_secret: regcred2",
    "login(password=newPassword2)",
    "password: hashedUserPassword",
    'URL_PAT = "^v1.*[0-9]+"',
    '{"password": "Must be at least 8 characters"}',
    "| Token | Password |\n|---|---|\n| color-primary-500 | required |",
    "password:\n  minLength: 12",
    "Cookie: session=<session-id>; theme=solarized2",
    "\x1b[32mpassword\x1b[0m: \x1b[1mnull\x1b[0m",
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


@pytest.mark.parametrize(
    "prefix",
    [
        "AIza",
        "GOCSPX-",
        "dop_v1_",
        "ghp_",
        "hf_",
        "lin_api_",
        "npm_",
        "pypi-Ag",
        "rk_live_",
        "sk-",
        "whsec_",
        "xoxb-",
        "ya29.",
    ],
)
def test_a_vendors_token_goes_without_a_label(prefix):
    token = prefix + KEY * 2
    assert redact(f"{token} ({token})") == f"{MARKER} ({MARKER})"


@pytest.mark.parametrize("layout", SECRETS_LIKE_NAMES)
def test_a_secret_may_look_like_a_name(layout):
    for secret in SECRETS_LIKE_NAMES[layout]:
        assert redact(layout.format(secret)) == layout.format(MARKER)


@pytest.mark.parametrize("label", ["DB_PASSWORD=", "password: ", "STRIPE_KEY="])
def test_unquoted_values_full_of_symbols_rarely_leak(label):
    chance, alphabet = random.Random(0), string.ascii_letters + string.digits + string.punctuation
    results = [redact(label + "".join(chance.choices(alphabet, k=20))) for _ in range(500)]
    assert sum(bool(re.search(r"\w", text.removeprefix(label).replace(MARKER, ""))) for text in results) < 15


@pytest.mark.parametrize(
    ("question", "answer", "recorded"),
    [
        ("What is the database password?", "MapleTr35s", MARKER),
        (
            "Which API key should I use?",
            f"Use `{KEY}`, and never log it.",
            f"Use `{MARKER}`, and never log it.",
        ),
        ("How do we hash the password?", "argon2id (Recommended)", "argon2id (Recommended)"),
        ("Where is the password?", "In 1Password, or $DB_PASSWORD", "In 1Password, or $DB_PASSWORD"),
        ("Which branch?", "MapleTr35s", "MapleTr35s"),
    ],
)
def test_an_answer_is_redacted_by_the_label_in_its_question(question, answer, recorded):
    assert passages_in("AskUserQuestion", {"answers": {question: answer}})[1].text == recorded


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


@pytest.mark.parametrize("label", ["token", "secret"])
def test_a_key_in_even_groups_goes(label):
    assert redact(f"{label}: abcd-efgh-ijkl-1234") == f"{label}: {MARKER}"


IN_SENTENCES = [
    "Log in as admin / {}",
    "login: bob / {}",
    "login bob/{}",
    "The password ({}) expires",
    "Password:\n\n```\n{}\n```",
    "printf '{}\\n' | sudo -S ls",
    "The creds are admin:{}",
    "Sign in with ana@example.com / {}.",
    "Use {} as the password.",
    "`{}` is the password",
    "I changed the password on the staging box, it is now {}",
    "Das Passwort ist {}",
    "Das Datenbankpasswort für Staging lautet {}.",
    "mot de passe : {}",
    "La contraseña de la base es {}",
    "A senha é {}",
    "La password è {}",
    "Het wachtwoord is {}",
    "Hasło to {}",
    "Veritabanı şifresi {}",
    "пароль {}",
    "Пароль от базы — {}",
    "数据库密码是 {}",
    "数据库密码是{}，不要提交",
    "用{}作为密码",
    "パスワードは{}です",
    "비밀번호는 {}입니다",
    "echo {} | sudo -S make install",
    "sudo -S make install <<< '{}'",
    "curl -b 'sid={}' https://example.com",
    'curl --cookie "theme=dark; session={}" https://example.com',
]
EVIDENT = {
    "https://a.example.com/f?sv=2022-11-02&sig={}&sp=r": ["q7Lw2Zr9%2BTk4Vb8Nc1Xy6%3D"],
    "https://a.example.com/f?X-Amz-Expires=300&X-Amz-Signature={}": ["9f8e7d6c" * 8],
    "Pay with {} 12/28.": [
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "378282246310005",
        "3782 822463 10005",
    ],
    "Send it to {} BIC X": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "BE68 5390 0754 7034"],
    "Try {}.": ["sb_secret_" + KEY + "_a1", "xai-" + KEY * 4],
    "Authorization: {}": [KEY],
    "Try bob:{} there": ["Hn4bRz81kQe"],
    "APIキーは{}です": [KEY],
    "Der API-Schlüssel lautet {}": [KEY],
    "Use {} as the API key.": ["9f8e7d6c" * 4],
}
LOOKALIKES = [
    "docker run --name mysql -d -p3306:3306 mysql:8",
    "docker run -p5432:5432 postgres; mysql -P3306 -h db",
    "The password bug was fixed in 3f2a9c81d4e5, see 550e8400-e29b-41d4-a716-446655440000",
    "The password form breaks on iPhone15, see the token for ticket 01HZX3K9Q2M7W5E4R6T0YB8NCD",
    "3f2a9c81d4e5 is the password fix",
    "The password reset failed for request req_011CUq7Lw2Zr9Tk4 on v2.14.0-rc1 at 2025-03-01T10:00:00Z",
    "The password check uses bcrypt@5 and Argon2id in src/auth/V2Login.tsx, on port 5432",
    "Derive the key with secp256k1PrivateKey and uint8ArrayToBase64 on Ed25519",
    "The login page needs node:20-alpine and ubuntu-22.04",
    "Das Passwort ist abgelaufen. 密码是必填项。 パスワードは必須です。 Пароль неверный.",
    "4111 1111 1111 1112, DE89 3704 0044 0532 0130 01, 1735689600000006, 0.4111111111111111",
    '{"run_id": 4111111111111111} https://example.com/jobs/4111111111111111',
    "xai-grok-4-fast-reasoning-latest and npm_config_user_agent_string",
    "echo $PASSWORD | sudo -S true; echo hello | sudo tee /etc/motd",
]


@pytest.mark.parametrize("layout", IN_SENTENCES)
@pytest.mark.parametrize(
    "secret", ["Tq7vLm29xWp", "Hn4bRz81kQe", "k3j9x0q2m7w", "Summer2024!", "plumTree4471x"]
)
def test_a_password_goes_in_any_language_and_on_either_side_of_its_name(layout, secret):
    assert redact(layout.format(secret)) == layout.format(MARKER)
    assert secrets_in(layout.format(secret)) == [secret]


@pytest.mark.parametrize("layout", EVIDENT)
def test_signatures_account_numbers_and_keys_go(layout):
    for secret in EVIDENT[layout]:
        assert redact(layout.format(secret)) == layout.format(MARKER)


@pytest.mark.parametrize("text", LOOKALIKES)
def test_hashes_ids_ports_and_wrong_checksums_stay(text):
    assert redact(text) == text


def test_secrets_in_gives_each_value_once_and_never_the_marker():
    text = f"password: {MARKER}\nTOKEN=\x1b[1m{KEY}\x1b[0m\nredis://:sunshine@h\nAPI_KEY={KEY}"
    assert sorted(secrets_in(text)) == [KEY, "sunshine"]


@pytest.mark.parametrize(
    "piece",
    [
        "password=",
        "key ",
        "密码",
        "token: 'a ",
        "4111 ",
        "echo sudo ",
        "cookie: ",
        "a@",
        "|key|\n|-|\n",
        "eyJ",
    ],
)
@pytest.mark.full
def test_time_grows_in_step_with_hostile_text(piece):
    def seconds(length):
        start = time.process_time()
        redact(piece * (length // len(piece)))
        return time.process_time() - start

    assert seconds(80_000) < 20 * seconds(10_000) + 0.1


@pytest.mark.parametrize("start", ["vfs://tgz:s3://Qw8ErT5y", "vfs://tgz:sftp:///test"])
def test_a_password_in_a_nested_url_goes(start):
    assert redact(f"{start}:abcd2023@host:9300/b") == f"{start}:{MARKER}@host:9300/b"


@pytest.mark.parametrize("name", ["S3ARetryPolicy", "getS3KeyPrefix", "AmazonS3"])
def test_a_name_with_an_abbreviation_stays_near_a_credentials_name(name):
    assert name in redact(f"The API key is read by {name}")
