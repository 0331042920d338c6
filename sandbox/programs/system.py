"""The parts of the system that every program may use.

/etc is listed entry by entry, since it holds secrets that root can read without any capability.
"""

import glob
import os

_SOFTWARE = """
    /bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/include
    /usr/local/share /usr/*-linux-* /nix/store
"""
_SETTINGS = """
    /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/ld-musl-*.path /etc/alternatives
    /etc/passwd /etc/group /etc/nsswitch.conf
    /etc/hosts /etc/host.conf /etc/gai.conf /etc/protocols /etc/services /etc/shells
    /etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/debian_version /etc/lsb-release
    /etc/mime.types /etc/magic /etc/terminfo /etc/fonts /etc/python3* /etc/perl /etc/java-*
    /etc/chromium.d /etc/chromium/master_preferences /etc/maven/m2.conf
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/crypto-policies /etc/ca-certificates/extracted
    /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf
"""
_HARDWARE = "/sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage /dev/random /dev/urandom"

_OF_BASH = ("/etc/profile", "/etc/bash.bashrc")
WITHHELD = (*_OF_BASH, "/etc/gitconfig", "/etc/mavenrc", "/etc/npmrc", "/etc/pip.conf", "/etc/uv/uv.toml")
"""These may hold credentials, and tools stop at settings that they can see and cannot read. So they read as empty."""

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty")
"""A program starts in a session of its own, so /dev/tty is never the person's terminal."""
NEW_TERMINAL, TERMINALS = "/dev/ptmx", "/dev/pts"
MAX_TERMINALS = 64
SECOND_LOOPBACK = "127.0.0.2"
"""Where 127.0.0.1 is the only address, glibc takes it that there is no IPv4, and some look-ups of `localhost` fail."""


def system_paths() -> tuple[str, ...]:
    """Those that exist, with every link resolved."""
    patterns = f"{_SOFTWARE} {_SETTINGS} {_HARDWARE}".split()
    found = {os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)}
    return tuple(sorted(path for path in found if os.path.exists(path)))
