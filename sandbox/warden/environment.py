"""The variables that tell a program's tools of its private folders, its proxy and whom to trust."""

import os
from collections.abc import Sequence

from lockgate.sandbox.programs.layout import Layout
from lockgate.sandbox.programs.messages import PROXY_HOST, PROXY_PORT, Plan
from lockgate.sandbox.programs.private import Private

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_TRUST = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")
_LONGEST_TEMP = 62
"""A socket's path may have 107 bytes, of which Chromium needs 45."""
_MAVEN_PROXY = (
    f"<proxy><host>{PROXY_HOST}</host><port>{PROXY_PORT}</port><nonProxyHosts>localhost|127.*</nonProxyHosts></proxy>"
)
_MAVEN_LOGGING = (b"showThreadName=false", b"showLogName=false", b"logFile=System.out", b"levelInBrackets=true")


def variables(plan: Plan, private: Private, layout: Layout, own_hosts: Sequence[str]) -> dict[str, str]:
    # git stops at a settings file that it can see and cannot read, and the system's may hold a credential.
    made = {"GIT_CONFIG_NOSYSTEM": "1"}
    if plan.authorities:
        with open(bundle := f"{private.temp}/.lockgate-authorities.crt", "wb") as file:
            file.write(plan.authorities.encode(errors="replace"))
        made |= dict.fromkeys(_TRUST, bundle)
    made |= {name: one for name, one in plan.environment.items() if name.lower() not in (*_PROXIES, "no_proxy")}
    made |= private.variables()
    if len(os.fsencode(private.temp)) > _LONGEST_TEMP and "/tmp" in layout.scratch:
        made["TMPDIR"] = "/tmp"
    if plan.network:
        names = (*_PROXIES, *(name.upper() for name in _PROXIES))
        made |= dict.fromkeys(names, f"http://{PROXY_HOST}:{PROXY_PORT}") | {"NODE_USE_ENV_PROXY": "1"}
        made |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(own_hosts))
    java = [_for_java(made)]
    if any(os.path.exists(f"{folder}/mvn") for folder in made.get("PATH", "").split(os.pathsep)):
        java.append(_for_maven(f"{private.temp}/.lockgate-maven", network=plan.network))
    made["JAVA_TOOL_OPTIONS"] = " ".join([*java, made.get("JAVA_TOOL_OPTIONS", "")]).strip()
    return made


def _for_java(made: dict[str, str]) -> str:
    """A JVM reads none of the usual variables."""
    properties = {"user.home": made["HOME"], "java.io.tmpdir": made["TMPDIR"]}
    for scheme in ("http", "https") if "http_proxy" in made else ():
        properties |= {f"{scheme}.proxyHost": PROXY_HOST, f"{scheme}.proxyPort": str(PROXY_PORT)}
    return " ".join(f'-D{name}="{value}"' for name, value in properties.items())


def _for_maven(folder: str, *, network: bool) -> str:
    """Maven stops at settings that it cannot read, and the system's may hold passwords. So it gets its own."""
    os.makedirs(f"{folder}/logging")
    with open(f"{folder}/settings.xml", "wb") as settings:
        settings.write(f"<settings><proxies>{_MAVEN_PROXY if network else ''}</proxies></settings>".encode())
    with open(f"{folder}/logging/simplelogger.properties", "wb") as logging:
        logging.writelines(b"org.slf4j.simpleLogger.%b\n" % line for line in _MAVEN_LOGGING)
    return f'-Dmaven.conf="{folder}"'
