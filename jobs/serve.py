"""Running the web app until it is told to stop."""

import signal
import socket
import ssl
import sys
from contextlib import ExitStack

import uvicorn

from oncorisk.core.errors import UsageError
from oncorisk.core.settings.web import WebSettings
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.progress import say, stage
from oncorisk.serving.web.api.bundles import LocalScorer
from oncorisk.serving.web.app import create_app
from oncorisk.serving.web.site import Scorer
from oncorisk.warehouse.workspace import Workspace


def serve(workspace: Workspace, *, port: int, on_ray: bool, allow_synthetic: bool) -> None:
    settings = workspace.settings.web
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings, port))
        # uvicorn finishes its requests and then raises the signal again, which must unwind and exit with 0.
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, lambda *_: sys.exit(0))
        app = create_app(workspace, _scorer(workspace, stack, on_ray=on_ray, allow_synthetic=allow_synthetic))
        config = uvicorn.Config(
            app,
            ssl_certfile=settings.tls_certificate,
            ssl_keyfile=settings.tls_key,
            proxy_headers=bool(settings.proxies),
            forwarded_allow_ips=[str(each) for each in settings.proxies],
            access_log=False,  # addresses hold patients' ids; the audit log is the record
            log_config=None,  # its lines then go through our log
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        try:
            config.load()
        except (ssl.SSLError, FileNotFoundError, PermissionError) as error:
            raise UsageError(f"Cannot use web.tls_certificate and web.tls_key: {error.strerror}.") from None
        if not app.state.site.accounts.everyone() and not settings.oidc:
            say("Nobody can sign in yet. Add someone with: oncorisk users add NAME --role navigator")
        host = f"[{settings.host}]" if settings.host.version == 6 else settings.host
        say(f"Serving on {'https' if config.ssl else 'http'}://{host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _listen(settings: WebSettings, port: int) -> socket.socket:
    family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(settings.host), port), family=family)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None


def _scorer(workspace: Workspace, stack: ExitStack, *, on_ray: bool, allow_synthetic: bool) -> Scorer:
    if not on_ray:
        return LocalScorer(workspace, allow_synthetic=allow_synthetic)
    with stage("Starting Ray"):
        from oncorisk.jobs.ray import start_ray

        # Always this machine's: replicas would hold a cluster's cores all day, and the night would wait.
        scratch = stack.enter_context(Engines(workspace)).private / "ray"
        ray = stack.enter_context(start_ray(scratch, workspace.settings.engines.cores))
    # Only now: Ray must be imported first by jobs.ray, which sets it up not to call out.
    from oncorisk.serving.web.ray_serve import replicas

    with stage("Starting Ray Serve"):
        return stack.enter_context(
            replicas(workspace, cores=ray.cores, gpus=ray.gpus, allow_synthetic=allow_synthetic)
        )
