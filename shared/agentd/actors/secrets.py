"""The names of files and folders that usually hold credentials."""

import re

SECRET_FOLDERS = (
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".ssh",
    ".secrets",
    ".env",
    ".env.d",
    ".envs",
)

_SECRET = re.compile(
    r"""
      \.env ([._~-].*)?  |  \#\.env.*\#  |  .+ \.env  |  \.flaskenv
    | (.+\.)? env \. (local|dev|development|prod|production|staging|test|bak|backup|old|orig)
    | \.envrc ([._~-].*)?  |  \.dev\.vars (\..*)?
    | \.npmrc | \.pypirc | [._]netrc | \.pgpass | \.git-credentials | \.htpasswd | \.vault[-_]pass
    | id_ (rsa|dsa|ecdsa|ed25519) ([_-][^.]*)?  |  .+ _ (rsa|ecdsa|ed25519)  |  deploy[_-]key
    | .+ \. (key|pem|p8|p12|pfx|ppk|jks|keystore)
    | .* \.tfstate (\..*)?
    | \.secrets?
    | \.? secrets \. (.+\.)? (ya?ml|json5?|toml|ini|cfg|conf|txt|properties|xml|tfvars|csv|plist)
    | \.? (credentials|client_secret.*|service[_-]account) \.json
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_SAMPLE = re.compile(r"(^|[._-])(example|sample|template|dist)([._-]|$)", re.IGNORECASE)
_BACKUP = re.compile(r"(\.(bak|backup|old|orig|save)|~)+$", re.IGNORECASE)
_KEY_MATERIAL = (".key", ".pem", ".p12", ".pfx")  # example.com.key is no sample


def is_secret_file(name: str) -> bool:
    if not _SECRET.fullmatch(name) and not _SECRET.fullmatch(_BACKUP.sub("", name)):
        return False
    return name.lower().endswith(_KEY_MATERIAL) or not _SAMPLE.search(name)


def is_secret_folder(name: str) -> bool:
    return name.lower() in SECRET_FOLDERS
