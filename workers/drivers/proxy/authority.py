"""A certificate authority that one program trusts, so that the kernel can put a key into its HTTPS requests.

Its own key is made for that program, and never leaves its proxy's memory.
"""

import datetime
import ipaddress
import os
import ssl
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"Lockgate {os.urandom(4).hex()}")
        self._password = os.urandom(32).hex().encode()
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        draft = self._draft(self._name, self._key).add_extension(x509.BasicConstraints(True, 0), critical=True)
        self.certificate = self._signed(draft.add_extension(signs_certificates, critical=True))

    def issue(self, hosts: Sequence[str]) -> bytes:
        """A certificate for all these hosts, and its key, encrypted with a password that only this object knows."""
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        draft = self._draft(_name("Lockgate proxy"), key).add_extension(issuer, critical=False)
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_subject, hosts)), critical=False)
        encryption = serialization.BestAvailableEncryption(self._password)
        return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption) + self._signed(draft)

    def context_from(self, path: str) -> ssl.SSLContext:
        """`path` holds what `issue` gave, because `ssl` loads a key only from a file."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.load_cert_chain(path, password=self._password)
        return context

    def _draft(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now, public = datetime.datetime.now(datetime.UTC), key.public_key()
        start, end = now - datetime.timedelta(days=1), now + datetime.timedelta(days=90)
        draft = x509.CertificateBuilder(self._name, subject, public, x509.random_serial_number(), start, end)
        return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)

    def _signed(self, draft: x509.CertificateBuilder) -> bytes:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _subject(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
