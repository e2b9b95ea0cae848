"""Tell whether a client has TLS settings that the relay lacks, such as a private certificate authority.

An SSLContext does not say which files were loaded into it, so its methods are patched to note them.

Reading the usual bundle of authorities takes a quarter of a short run's CPU time, and a client whose calls go to the
relay never uses it. So the bundle is read only when the context first needs it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_PACKAGED_BUNDLES = (f"certifi{os.sep}cacert.pem", f"botocore{os.sep}cacert.pem")
_METHODS_THAT_NEED_AUTHORITIES = ("_wrap_socket", "_wrap_bio", "get_ca_certs", "cert_store_stats")


def hook_ssl(ssl: Any) -> None:
    """Make each context keep a list of the files that were loaded into it."""
    context_class = ssl.SSLContext
    load_authorities, load_defaults = context_class.load_verify_locations, context_class.load_default_certs
    load_certificate = context_class.load_cert_chain

    @wraps(load_authorities)
    def load_verify_locations(self: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        load = partial(load_authorities, self, cafile, capath, cadata)
        if _is_usual_bundle(cafile) and not (capath or cadata):
            vars(self).setdefault("_causeval_unread", []).append(load)
        else:
            load()
        self._causeval_files = (*_files(self), cafile, capath, cadata and "(text)")

    @wraps(load_defaults)
    def load_default_certs(self: Any, *arguments: Any, **options: Any) -> None:
        # On Windows this loads the system's authorities as text.
        before = _files(self)
        load_defaults(self, *arguments, **options)
        self._causeval_files = before

    @wraps(load_certificate)
    def load_cert_chain(self: Any, *arguments: Any, **options: Any) -> None:
        load_certificate(self, *arguments, **options)
        self._causeval_files = (*_files(self), "(client certificate)")

    context_class.load_verify_locations = load_verify_locations
    context_class.load_default_certs = load_default_certs
    context_class.load_cert_chain = load_cert_chain
    for name in _METHODS_THAT_NEED_AUTHORITIES:
        setattr(context_class, name, _after_reading_authorities(getattr(context_class, name)))


def _is_usual_bundle(file: Any) -> bool:
    """Whether the file is a standard CA bundle, which is safe to load late. Another may be broken or soon deleted."""
    is_usual = isinstance(file, str) and (file in _SYSTEM_BUNDLES or file.endswith(_PACKAGED_BUNDLES))
    return is_usual and os.path.isfile(file)  # noqa: PTH113


def _after_reading_authorities(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def with_authorities(self: Any, *arguments: Any, **options: Any) -> Any:
        for load in vars(self).get("_causeval_unread", ()):
            load()
        # The list is emptied last, so that another thread does not connect too early. Reading twice does no harm.
        self._causeval_unread = []
        return method(self, *arguments, **options)

    return with_authorities


def is_own(context: Any, files: tuple[Any, ...], shared: list[str], is_bedrock: bool) -> bool:
    """`files` are the TLS files that the client will load when it connects. The relay trusts `shared` too."""
    import ssl

    defaults = ssl.get_default_verify_paths()
    usual = map(os.path.realpath, (*shared, *_SYSTEM_BUNDLES, defaults.openssl_cafile, defaults.openssl_capath))
    from_variables = (os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    # truststore's context wraps a real one.
    loaded = filter(None, (*_files(getattr(context, "_ctx", context)), *files, *from_variables))
    paths = [os.fsdecode(path) for path in loaded]
    own = {os.path.realpath(path) for path in paths if not path.endswith(_PACKAGED_BUNDLES)} - set(usual)
    # botocore turns off the context's hostname check, because it makes that check itself.
    return bool(own) or (verifies(context) and not is_bedrock and not getattr(context, "check_hostname", True))


def verifies(context: Any) -> bool:
    return bool(getattr(context, "verify_mode", True))


def _files(context: Any) -> tuple[Any, ...]:
    return getattr(context, "_causeval_files", ())
