"""How this machine reaches packages: its mirror, proxy and certificate authorities."""

import configparser
import contextlib
import netrc
import os
import re
import shlex
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from uv import find_uv_bin

# The engine keeps exactly these build arguments out of an image's history.
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")


def installer_env() -> dict[str, str]:
    """The user's pip or uv settings, in the variables that each of the two reads."""
    pip = _pip_settings()
    env = os.environ
    index = env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL") or pip.get("index-url", "")
    extra = env.get("UV_EXTRA_INDEX_URL") or pip.get("extra-index-url", "")
    insecure = env.get("UV_INSECURE_HOST") or pip.get("trusted-host", "")
    authorities = (
        pip.get("cert") or env.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    )
    settings = {
        ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"): _with_login(index),
        ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"): " ".join(map(_with_login, extra.split())),
        ("PIP_TRUSTED_HOST", "UV_INSECURE_HOST"): " ".join(insecure.split()),
        ("PIP_CERT", "SSL_CERT_FILE"): authorities if Path(authorities or "").is_file() else "",
    }
    return {name: value for names, value in settings.items() if value for name in names}


def uv_env() -> dict[str, str]:
    """For the scripts in docker/, when they run on this machine."""
    return os.environ | installer_env() | {"UV": find_uv_bin()}


def source_files(
    folder: str = "/recipe", indexes: Sequence[dict[str, Any]] = ()
) -> dict[str, str | Path]:
    """The same settings for a build. They go into its first stage only, and not into the tag."""
    env = installer_env() | _get_index_logins(indexes)
    files: dict[str, str | Path] = {}
    if "SSL_CERT_FILE" in env:
        files["authorities.pem"] = Path(env["SSL_CERT_FILE"])
        env["PIP_CERT"] = env["SSL_CERT_FILE"] = f"{folder}/authorities.pem"
    files["sources.env"] = "".join(f"export {k}={shlex.quote(v)}\n" for k, v in env.items())
    return files


def _get_index_logins(indexes: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Return uv's login variables for the project's `indexes`, from the environment or .netrc."""
    logins = {}
    for index in indexes:
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", str(index.get("name", "")).upper())
        url = urlsplit(_with_login(str(index.get("url", ""))))
        for suffix, default in (("USERNAME", url.username), ("PASSWORD", url.password)):
            if value := os.environ.get(f"{prefix}_{suffix}") or unquote(default or ""):
                logins[f"{prefix}_{suffix}"] = value
    return logins


def proxy_arguments() -> dict[str, str]:
    names = [spelling for name in _PROXY_VARIABLES for spelling in (name, name.lower())]
    return {name: os.environ[name] for name in names if name in os.environ}


def without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "***@", text)


def _pip_settings() -> dict[str, str]:
    home = Path.home()
    user = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    files = ["/etc/pip.conf", home / ".pip/pip.conf", user / "pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read([*map(str, files), os.environ.get("PIP_CONFIG_FILE", "")], encoding="utf-8")
    sections = [parser[name] for name in ("global", "install") if name in parser]
    variables = {k[4:].lower(): v for k, v in os.environ.items() if k.startswith("PIP_")}
    return {k.replace("_", "-"): v for table in [*sections, variables] for k, v in table.items()}


def _with_login(url: str) -> str:
    """The URL with its .netrc login, so that no other entry of that file has to travel."""
    parts = urlsplit(url)
    if not parts.hostname or parts.username:
        return url
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if login := netrc.netrc(os.environ.get("NETRC")).hosts.get(parts.hostname):
            user, password = quote(login[0], safe=""), quote(login[2] or "", safe="")
            return parts._replace(netloc=f"{user}:{password}@{parts.netloc}").geturl()
    return url
